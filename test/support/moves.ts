/** A move of the scripted agent: a tool that is safe to repeat, and has one of its behaviours. */
export const does = (behaviour, amount, more) => ({
  name: behaviour,
  does: behaviour,
  amount,
  policy: 'idempotent_retry',
  ...more,
});
