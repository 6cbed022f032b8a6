// What a person with only a keyboard, or only a phone, would stumble over. Each function gives a list of faults.

/** Runs in the page. Notes each control of the open dialog, or else of the page's content, and what the Tab key makes of it. */
function watchTabs() {
  const CONTROLS = 'a[href], button, input, select, textarea, summary, [role=slider]';
  const scope = document.querySelector('dialog[open]') ?? document.querySelector('main');
  const nameOf = (element) => element.outerHTML.slice(0, 120);
  const shown = (selector) =>
    [...scope.querySelectorAll(selector)].filter((one) => one.checkVisibility({ visibilityProperty: true }));
  // The arrow keys move among radio buttons, so reaching one of a group is enough.
  const stopOf = (element) => (element.type === 'radio' ? scope.querySelector(`[name="${element.name}"]`) : element);
  const unreached = new Set(shown(`:is(${CONTROLS}):not(:disabled, [aria-disabled=true])`).map(stopOf));
  const faults = shown('*')
    .filter((one) => getComputedStyle(one).cursor === 'pointer' && !one.closest(`${CONTROLS}, label`))
    .map((one) => `Only for a mouse: ${nameOf(one)}`);

  const look = () => {
    const focused = document.activeElement;
    if (!scope.contains(focused) || !unreached.delete(stopOf(focused))) return;
    const { x, y, width, height } = focused.getClientRects()[0];
    const onTop = document.elementFromPoint(x + Math.min(8, width / 2), y + Math.min(8, height / 2));
    if (!focused.contains(onTop)) faults.push(`Out of sight with the focus: ${nameOf(focused)}`);
    if (getComputedStyle(focused).outlineStyle === 'none') faults.push(`No ring: ${nameOf(focused)}`);
  };
  look();
  addEventListener('keyup', look);
  const left = () => [...unreached].filter((one) => one.isConnected);
  return {
    left: () => left().length,
    end() {
      removeEventListener('keyup', look);
      return [...faults, ...left().map((one) => `Not reached: ${nameOf(one)}`)];
    },
  };
}

/** More than the frame around a page has, so a round that reaches nothing new has been everywhere. */
const LONGEST_DETOUR = 40;

/** Presses Tab until every control has had the focus. */
export async function keyboardFaults(page) {
  const watch = await page.evaluateHandle(watchTabs);
  const countLeft = () => watch.evaluate((it) => it.left());
  for (let left = await countLeft(), inVain = 0; left > 0 && inVain < LONGEST_DETOUR;) {
    for (let press = 0; press < left; press++) await page.keyboard.press('Tab');
    const before = left;
    left = await countLeft();
    inVain = left === before ? inVain + left : 0;
  }
  return watch.evaluate((it) => it.end());
}

/** What has to be scrolled sideways. Logs and stack traces may be. */
export function overflowFaults(page) {
  return page.$$eval('html, dialog, .table, .card, .waterfall .rows', (all) =>
    all
      .filter(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth + 1)
      .map((one) => `${one.scrollWidth - one.clientWidth} px too wide: ${one.outerHTML.slice(0, 80)}`),
  );
}
