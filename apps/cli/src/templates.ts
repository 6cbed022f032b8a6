const JAVASCRIPT = `import { serve, tool, workflow } from '@berthage/sdk';

// Safe to repeat, so Berthage runs it again if its worker is killed in mid-call.
const lookUp = tool('look_up', { recoveryPolicy: 'idempotent_retry' }, async (name) => ({ name, letters: name.length }));

const hello = workflow('hello', async (input, ctx) => {
  const name = await ctx.step('choose', () => input?.name ?? 'world');
  const { letters } = await ctx.call(lookUp, name);
  return { greeting: \`Hello, \${name}\`, letters };
});

await serve({ workflows: [hello] });
`;

const PYTHON = `from berthage import Context, serve, tool, workflow


# Safe to repeat, so Berthage runs it again if its worker is killed in mid-call.
@tool(recovery_policy="idempotent_retry")
def count_letters(name: str) -> int:
    return len(name)


@workflow
async def hello(input: dict[str, str] | None, ctx: Context) -> dict[str, object]:
    name = await ctx.step("choose", lambda: (input or {}).get("name", "world"))
    letters = await ctx.call(count_letters, name)
    return {"greeting": f"Hello, {name}", "letters": letters}


if __name__ == "__main__":
    serve([hello])
`;

export const LANGUAGES = ['typescript', 'python'] as const;
export type Language = (typeof LANGUAGES)[number];

interface Template {
  file: string;
  source: string;
  command: string;
  install: string | undefined;
}

/** A worker for a folder that `has` certain files, and the install that its list of dependencies calls for. */
export function templateFor(language: Language, has: (file: string) => boolean): Template {
  if (language === 'python') {
    const install = has('requirements.txt') ? 'python3 -m pip install -r requirements.txt' : undefined;
    return { file: 'worker.py', source: PYTHON, command: 'python3 worker.py', install };
  }
  const file = has('package.json') ? 'worker.mjs' : 'worker.js';
  const install = has('package-lock.json') ? 'npm ci --omit=dev' : undefined;
  return { file, source: JAVASCRIPT, command: `node ${file}`, install };
}
