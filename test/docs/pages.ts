import { readFileSync } from 'node:fs';
import { globSync } from 'tinyglobby';

const FENCED_BLOCK = /^( *)```(\w*)\n([^]*?)^\1```/gm;

/** Every Markdown file of the project. `prose` is its text without the fenced code blocks. */
export const pages = globSync(['*.md', '{docs,deploy,examples,libs/sdk}/**/*.md'], { ignore: '**/node_modules' })
  .sort()
  .map((path) => {
    const text = readFileSync(path, 'utf8');
    const blocks = [...text.matchAll(FENCED_BLOCK)].map(([, , language, source]) => ({ language, source }));
    return { path, blocks, prose: text.replace(FENCED_BLOCK, '') };
  });

export const pageAt = (path) => pages.find((page) => page.path === path);

/** The file that a sample names in a comment on its first line. */
export const fileNameOf = ({ source }) => /^(?:\/\/|#) ([\w./]+\.\w+)\n/.exec(source)?.[1];

/**
 * The commands of a shell block, with continued lines joined. In a `console` block, a command follows a `$`, and the other
 * lines are its output.
 */
export function commandsIn({ language, source }) {
  const lines = source.replace(/\\\n\s*/g, '').split('\n');
  if (language === 'sh' || language === 'bash')
    return lines.filter((line) => /^\s*[^#\s]/.test(line)).map((command) => ({ command: command.trim(), output: [] }));
  const commands = [];
  for (const line of language === 'console' ? lines.slice(0, -1) : []) {
    if (line.startsWith('$ ')) commands.push({ command: line.slice(2), output: [] });
    else commands.at(-1)?.output.push(line);
  }
  return commands;
}
