import { settled } from '../support/browser';

/** A path with its ids left out, which all the pages of one route share. */
export const shapeOf = (path) => path.replace(/[?#].*/, '').replace(/\/([a-z]{3})_[0-9a-z]+/g, '/:$1');

/** Goes to a page as a link would, which spares loading the app again. What was read in the last half minute is still cached. */
export async function go(page, path) {
  await page.evaluate((to) => history.pushState(null, '', to), path);
  await page.evaluate('new Promise(requestAnimationFrame)');
}

/**
 * Opens each of `furnished.starts`, and then one page of every other route that links lead to, so a new page is walked without being
 * named. It calls `visit(path)` once the page has loaded, and resolves with the paths. Other organizations' pages are left out.
 */
export async function walkPages(page, { starts, org }, visit = () => undefined) {
  const paths = [...starts];
  const shapes = new Set(paths.map(shapeOf));
  for (const path of paths) {
    await go(page, path);
    await settled(page);
    const links = await page.$$eval('a[href^="/"]', (all) => all.map(({ pathname }) => pathname));
    for (const link of links.map((one) => one.replace(/\/$/, ''))) {
      const itsOrg = /^\/(?:projects|orgs)\/([^/]+)/.exec(link)?.[1] ?? org;
      // The root only leads on to another page.
      if (link === '' || itsOrg !== org || shapes.has(shapeOf(link))) continue;
      shapes.add(shapeOf(link));
      paths.push(link);
    }
    await visit(path);
  }
  return paths;
}
