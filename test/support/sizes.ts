/** Each environment's size, and where it comes from. */
export const sourcesOf = async (agent) =>
  Object.fromEntries(
    (await agent.call('getSizeSettings')).environments.map(({ name, size, source }) => [
      name,
      size && `${size.name} ${source}`,
    ]),
  );
