import { newId, type Queries, type Rows, Statement } from '@berthage/platform';

const LOCK_USERS_TABLE = new Statement('lock-users-table', 'LOCK TABLE users IN SHARE ROW EXCLUSIVE MODE');

const LOCK_OPERATORS = new Statement(
  'lock-operators',
  'SELECT FROM users WHERE operator ORDER BY id FOR NO KEY UPDATE',
);

/** Undefined if there already is a user. The table is locked, so that servers which start together make only one. */
export async function insertFirstOperator(tx: Queries): Promise<Rows.User | undefined> {
  await LOCK_USERS_TABLE.execute(tx, {});
  if (await tx.user.findFirst({ select: { id: true } })) return undefined;
  return tx.user.create({ data: { id: newId('usr'), name: 'admin', operator: true } });
}

/** Oldest first. */
export function findOperators(db: Queries): Promise<Rows.User[]> {
  return db.user.findMany({ where: { operator: true }, orderBy: { id: 'asc' } });
}

export function countOperators(db: Queries): Promise<number> {
  return db.user.count({ where: { operator: true } });
}

export async function lockOperators(tx: Queries): Promise<void> {
  await LOCK_OPERATORS.execute(tx, {});
}

export function saveIsOperator(tx: Queries, id: string, operator: boolean): Promise<Rows.User> {
  return tx.user.update({ where: { id }, data: { operator } });
}
