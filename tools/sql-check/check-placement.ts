import ts from 'typescript';
import type { Fault } from './fault';
import type { PrismaCall } from './find-prisma-calls';
import { isNewStatement } from './find-statements';
import type { MethodCall, Source } from './source';

/** The code that runs statements, and migrations, backup and restore, which work on tables that they discover. */
const EXEMPT = ['libs/server/platform/src/database/', 'libs/server/platform/src/backup/'];

const PG_SESSIONS = ['Client', 'ClientBase', 'PoolClient', 'Pool'];

/** Every query is in a store, and all SQL is a Statement. */
export function checkPlacement(source: Source, prismaCalls: PrismaCall[]): Fault[] {
  const callsOf = (methods: string[], classes: string[]): MethodCall[] =>
    source
      .methodCalls()
      .filter(({ expression }) => methods.includes(expression.name.text))
      .filter(({ expression }) => classes.includes(source.classOf(expression.expression) ?? ''));
  const unchecked = [...source.findAll(isPrismaSql), ...callsOf(['query'], PG_SESSIONS)];
  const queries = [
    ...prismaCalls.map(({ node }) => node),
    ...source.findAll(isNewStatement),
    ...callsOf(['rows', 'first', 'one', 'rowsOn', 'execute'], ['Statement']),
  ];
  return [
    ...unchecked.map((node) => ({ ...source.placeOf(node), message: 'Raw SQL must be a Statement, in a *.store.ts.' })),
    ...queries
      .map((node) => ({ ...source.placeOf(node), message: 'A query belongs in a *.store.ts.' }))
      .filter(({ file }) => !file.endsWith('.store.ts')),
  ].filter(({ file }) => !EXEMPT.some((folder) => file.startsWith(folder)));
}

function isPrismaSql(node: ts.Node): node is ts.PropertyAccessExpression {
  if (!ts.isPropertyAccessExpression(node)) return false;
  if (/^\$(query|execute)Raw/.test(node.name.text)) return true;
  return ['sql', 'raw', 'join'].includes(node.name.text) && node.expression.getText() === 'Prisma';
}
