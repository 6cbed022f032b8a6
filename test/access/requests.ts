/** The code that a request is refused with, or 'accepted'. */
export const codeOf = (promise) =>
  promise.then(
    () => 'accepted',
    (error) => error.problem.code,
  );

export const newServiceToken = (agent, scopes, environment) =>
  agent.call('createServiceToken', { body: { name: 'ci', scopes, environment } });
