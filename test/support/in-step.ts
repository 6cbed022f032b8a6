import { afterAll, test } from 'vitest';
import { currentTest } from './current-test';

/**
 * For tests that go through one costly event together, such as a kill or a restart. Declare them with the function that this
 * returns. They all start with the first, and each is given `together(action)`, which waits until every unfinished test has
 * called it too, and then runs the action once.
 */
export function testsInStep() {
  const bodies = [];
  let outcomes, unfinished;
  let waiting = [];

  function goOnIfAllWait() {
    if (waiting.length === 0 || waiting.length < unfinished) return;
    const done = Promise.resolve().then(waiting[0].action);
    for (const { resolve } of waiting) resolve(done);
    waiting = [];
  }

  function together(action) {
    return new Promise((resolve) => {
      waiting.push({ action, resolve });
      goOnIfAllWait();
    });
  }

  async function run(body) {
    const cleanUps = [];
    try {
      await currentTest.run({ onTestFinished: (cleanUp) => cleanUps.unshift(cleanUp) }, body, together);
    } finally {
      unfinished--;
      goOnIfAllWait();
      for (const cleanUp of cleanUps) await cleanUp();
    }
  }

  afterAll(() => outcomes && Promise.all(outcomes));
  return (name, body) => {
    const at = bodies.push(body) - 1;
    test(name, async () => {
      unfinished ??= bodies.length;
      // A failure is held as a value until its test asks, or it would count as an unhandled rejection.
      outcomes ??= bodies.map((one) => run(one).catch((error) => ({ error })));
      const failure = await outcomes[at];
      if (failure) throw failure.error;
    });
  };
}
