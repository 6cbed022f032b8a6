import { go } from './walk';

/** A button that opens a dialog, or an `ActionButton`, which changes something at once. */
const BUTTONS = 'main :is(button[aria-haspopup="dialog"], button[aria-busy]:not(form *))';

/** Lets `showFresh` tell when a tab has had all its answers. Call it before the tab loads Studio. */
export function countReads(context) {
  return context.addInitScript(`{
    const plainFetch = fetch;
    window.readsUnderWay = 0;
    window.fetch = async (url, options) => {
      if (/\\/events\\b|[?&]wait=/.test(url)) return plainFetch(url, options);
      readsUnderWay++;
      try {
        const response = await plainFetch(url, options);
        await response.clone().text();
        return response;
      } finally {
        readsUnderWay--;
      }
    };
  }`);
}

/** An answer can lead to another request once it is drawn, so the tab has to be idle at two looks in a row. */
export function untilIdle(page) {
  return page.evaluate(`(async () => {
    for (let idleLooks = 0; idleLooks < 2; ) {
      await new Promise((resolve) => setTimeout(requestAnimationFrame, 0, resolve));
      const isIdle = readsUnderWay === 0 && document.querySelector('main h1') && !document.querySelector('.loading');
      idleLooks = isIdle ? idleLooks + 1 : 0;
    }
  })()`);
}

/** Goes to a page, and waits until nothing on it comes from the cache. */
export async function showFresh(page, path) {
  await go(page, path);
  await page.evaluate('dispatchEvent(new Event("visibilitychange"))');
  await untilIdle(page);
}

/**
 * The page's buttons that may change something. The rows of a table have the same ones, which share a `name`. A row that shows one
 * of the `spared` texts is left out.
 */
export async function buttonsOn(page, spared) {
  const handles = await page.$$(BUTTONS);
  const all = await page.evaluate(
    (buttons) =>
      buttons.map((button) => ({
        name: [button.closest('.table')?.ariaLabel, button.textContent].filter(Boolean).join(': '),
        label: button.textContent,
        opensDialog: button.ariaHasPopup === 'dialog',
        isShown: button.checkVisibility(),
        column: button.closest('.table') && `${button.closest('.table').ariaLabel} ${button.closest('td')?.cellIndex}`,
        texts: [...(button.closest('tr')?.querySelectorAll('*') ?? [])].map(({ textContent }) => textContent),
      })),
    handles,
  );
  return all
    .map((one, at) => ({ ...one, button: handles[at] }))
    .filter(({ isShown, texts }) => isShown && !texts.some((text) => spared.includes(text)));
}

/**
 * Fills in the open dialog. An empty field that is required gets the sample for its name, or else for its type, and a text area always
 * gets the one for its name. If there is no such field, the dialog is taken for an edit, and exactly one of its settings is changed.
 */
export async function fillIn(page, samples) {
  const fields = page.locator('dialog :is(input, textarea, select)');
  const all = await fields.evaluateAll((elements) =>
    elements.map(({ name, type, value, required, checked, pattern, options }, at) => {
      const others = [...(options ?? [])].map((option) => option.value).filter((other) => other !== value);
      return { at, name, type, value, required, checked, pattern, others };
    }),
  );
  const wanting = all.filter(
    ({ name, type, value, required }) => (value === '' && required) || (type === 'textarea' && name in samples),
  );
  for (const { at, name, type, pattern } of wanting) {
    // A field without a name asks for the name of what is about to be deleted.
    await fields.nth(at).fill(name === '' ? pattern : (samples[name] ?? samples[type]));
  }
  for (const { at } of all.filter(({ name }) => samples[name] === true)) await fields.nth(at).check();
  if (wanting.length > 0) return;

  const ofType = (wanted) => all.filter(({ type }) => type === wanted);
  const [number, text, radio, select] = [
    ofType('number').at(-1),
    ofType('text').find(({ name }) => name in samples),
    ofType('radio')[ofType('radio').findIndex(({ checked }) => checked) + 1],
    ofType('select-one').find(({ name, others }) => name !== '' && others.length > 0),
  ];
  if (number) await fields.nth(number.at).fill(String(Number(number.value) + 1));
  else if (text) await fields.nth(text.at).fill(samples[text.name]);
  else if (radio) await fields.nth(radio.at).check();
  else if (select) await fields.nth(select.at).selectOption(select.others[0]);
}
