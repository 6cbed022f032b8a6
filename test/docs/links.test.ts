import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { pageAt, pages } from './pages';

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = ({ prose }) =>
  [...prose.matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  );

const links = pages.flatMap(({ path, prose }) =>
  [...prose.replace(/`[^`]*`/g, '').matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, to, anchor]) => ({
    from: path,
    file: to === '' ? path : join(dirname(path), to),
    anchor,
  })),
);

test('every link leads to a file, and to a heading in it if it names one', () => {
  expect(links.length).toBeGreaterThan(pages.length);
  const broken = links.filter(
    ({ file, anchor }) => !existsSync(file) || (anchor !== undefined && !anchorsOf(pageAt(file)).includes(anchor)),
  );
  expect(broken.map(({ from, file, anchor }) => `${from}: ${file}#${anchor ?? ''}`)).toEqual([]);
});

test('the index lists every page of the manual', () => {
  const listed = links.filter(({ from }) => from === 'docs/README.md').map(({ file }) => file);
  const manual = pages.map(({ path }) => path).filter((path) => path.startsWith('docs/') && path !== 'docs/README.md');
  expect(manual.filter((path) => !listed.includes(path))).toEqual([]);
});
