import { GIVE_UP_MS } from '../support/wait';
import { go } from './walk';

const FAILURE = 'The server failed.';
/** Studio forgets what it has read once no page has used it for half a minute. */
const FORGOTTEN_MS = 31_000;

// Conditions that are evaluated in the page.
export const IS_WAITING = 'network.isHolding() && network.pending === 0';
export const SAYS_FAILED = `document.body.textContent.includes('${FAILURE}')`;
export const SAYS_STALE = `document.querySelector('.stale')`;
export const IS_AT_REST = `network.pending === 0 && document.querySelector('main h1') && !document.querySelector('.loading, .stale') && !${SAYS_FAILED}`;

/**
 * Runs in the page, between Studio and the server. A request is `slow` or `failing` while `network.trouble` names it, or has '*'.
 * Any other gets the answer that the server first gave to it, so that a page differs from one visit to the next only by the trouble.
 */
function interpose(failure) {
  const { fetch } = globalThis;
  const answers = new Map();
  const problem = JSON.stringify({ status: 500, code: 'INTERNAL', detail: failure, requestId: 'req_1' });
  const waiting = [];
  const network = (globalThis.network = { asked: new Set(), pending: 0, trouble: {} });
  network.set = (trouble) => {
    network.trouble = trouble;
    for (const resume of waiting.splice(0)) resume();
  };
  network.isHolding = () => waiting.length > 0;

  globalThis.fetch = async (url, options) => {
    const { pathname, search } = new URL(url);
    const request = pathname + search.replace(/\b(from|to)=[^&]*/g, '$1');
    const trouble = () => network.trouble[request] ?? network.trouble['*'];
    network.asked.add(request);
    while (trouble() === 'slow') await new Promise((resume) => waiting.push(resume));
    if (trouble() === 'failing')
      return new Response(problem, { status: 500, headers: { 'content-type': 'application/problem+json' } });
    if (!answers.has(request)) {
      const read = async (answer) => [await answer.text(), { status: answer.status, headers: answer.headers }];
      answers.set(request, fetch(url, options).then(read));
    }
    network.pending++;
    return new Response(...(await answers.get(request).finally(() => network.pending--)));
  };
}

/** Runs in the page. Each piece of text that says something about the data, with the amounts of time left out. */
function statements() {
  const aside = 'h1, button, option, time, [role=alert], .stale, .loading, .uplot';
  const texts = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
  const found = [];
  while (texts.nextNode()) {
    const { parentElement, data } = texts.currentNode;
    if (!parentElement.closest(aside)) found.push(data.replace(/\+?[\d.]+ (ms|s|min|h|days)\b/g, '').trim());
  }
  const toneOf = (element, name) => getComputedStyle(element).getPropertyValue(name);
  const looksHealthy = [...document.querySelectorAll('main:has(.stale) .badge')]
    .filter((badge) => toneOf(badge, '--tone') === toneOf(badge, '--good'))
    .map(({ textContent }) => textContent);
  return { said: found.filter(Boolean), looksHealthy, isLoading: document.querySelector('main .loading') !== null };
}

/** Makes the requests of the pages that `page` loads from now on slow or failing, at a test's word. */
export async function controlNetwork(page) {
  await page.clock.install();
  await page.addInitScript(interpose, FAILURE);
  await page.reload();
  const set = (trouble) => page.evaluate((to) => network.set(to), trouble);
  /**
   * Waits until `condition`, which is evaluated in the page, has held for two frames. With `isAskingAgain`, the page meanwhile asks for
   * everything again, as it does when its tab comes into sight.
   */
  const steady = (condition, isAskingAgain = false) =>
    page.evaluate(`(async () => {
      const end = performance.now() + ${GIVE_UP_MS / 3};
      for (let frame = 0, held = 0; held < 2; held = ${condition} ? held + 1 : 0) {
        if (performance.now() > end) throw new Error(${JSON.stringify(`Gave up waiting for ${condition}`)});
        if (${isAskingAgain} && frame++ % 30 === 0) dispatchEvent(new Event('visibilitychange'));
        await new Promise(requestAnimationFrame);
      }
    })()`);

  return {
    /** The requests since the page was opened. */
    asked: () => page.evaluate(() => [...network.asked]),
    statements: () => page.evaluate(statements),
    until: steady,
    set,

    /** Opens a page with nothing cached, in a fraction of the time that loading the app again would take. */
    async open(path, trouble = {}) {
      await set({});
      await go(page, '/reset-password');
      await page.clock.fastForward(FORGOTTEN_MS);
      await page.clock.setSystemTime(Date.now());
      await page.evaluate(
        ([to, troubled]) => {
          network.asked.clear();
          network.set(troubled);
          history.pushState(null, '', to);
        },
        [path, trouble],
      );
    },

    /** Has the page ask for everything again, with this trouble, until `condition` holds. */
    async askAgain(trouble, condition) {
      await set(trouble);
      await steady(condition, true);
    },
  };
}
