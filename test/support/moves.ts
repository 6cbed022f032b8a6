/** A move of the scripted agent: a tool that is safe to repeat, and has one of its behaviours. */
export const does = (behaviour, amount, more) => ({
  name: behaviour,
  does: behaviour,
  amount,
  policy: 'idempotent_retry',
  ...more,
});

/** A tool with the default policy, whose unknown outcome the workflow catches. */
export const unsafe = (name, gate) => ({ name, gate, policy: 'default', catches: true });
