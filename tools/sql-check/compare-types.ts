import ts from 'typescript';
import type { Description, SqlType } from './describe-statement';
import type { DeclaredStatement } from './find-statements';

type Kind = 'string' | 'number' | 'boolean' | 'Date' | 'Uint8Array';

/** The types that Prisma and `pg` decode alike. A statement may be run by either. */
const RESULT_KINDS: Partial<Record<string, Kind>> = {
  text: 'string',
  'character varying': 'string',
  uuid: 'string',
  name: 'string',
  smallint: 'number',
  integer: 'number',
  real: 'number',
  'double precision': 'number',
  boolean: 'boolean',
  'timestamp with time zone': 'Date',
  bytea: 'Uint8Array',
};

/** JSON is sent as text, since `pg` would send a JavaScript array as a PostgreSQL array. */
const PARAMETER_KINDS: Partial<Record<string, Kind>> = {
  ...RESULT_KINDS,
  bigint: 'number',
  numeric: 'number',
  interval: 'string',
  json: 'string',
  jsonb: 'string',
};

/** Follows a column whose nulls the statement leaves out, which PostgreSQL's description cannot show. */
const NOT_NULL = '/* not null */';

const isJson = ({ name }: SqlType): boolean => name === 'json' || name === 'jsonb';
const membersOf = (type: ts.Type): ts.Type[] => (type.isUnion() ? type.types : [type]);
const has = (type: ts.Type, flags: ts.TypeFlags): boolean => (type.flags & flags) !== 0;

/** Says, a sentence each, where a statement's two TypeScript types differ from PostgreSQL's description of it. */
export function compareTypes(checker: ts.TypeChecker, statement: DeclaredStatement, described: Description): string[] {
  const differences: string[] = [];
  const differ = (what: string, sqlType: SqlType, type: ts.Type, advice = ''): void => {
    const labels = sqlType.enumLabels ? ` (${sqlType.enumLabels.join(', ')})` : '';
    const inSql = `${sqlType.name}${sqlType.isArray ? '[]' : ''}${labels}`;
    differences.push(`${what} is ${inSql} in PostgreSQL and ${checker.typeToString(type)} in TypeScript.${advice}`);
  };

  /** Reports the names that only one side has, and returns the rest with their TypeScript types. */
  function pairUp<Value extends { name: string }>(
    noun: string,
    values: Value[],
    declared: ts.Type,
  ): [Value, ts.Type][] {
    const properties = new Map(declared.getProperties().map((property) => [property.name, property]));
    const pairs = values.flatMap((value): [Value, ts.Type][] => {
      const property = properties.get(value.name);
      properties.delete(value.name);
      if (property) return [[value, checker.getTypeOfSymbol(property)]];
      differences.push(`The SQL has the ${noun} ${value.name}, which the type lacks.`);
      return [];
    });
    for (const name of properties.keys()) differences.push(`The type has the ${noun} ${name}, which the SQL lacks.`);
    return pairs;
  }

  for (const [{ name, type: sqlType }, type] of pairUp('parameter', described.parameters, statement.parameters)) {
    const advice = isJson(sqlType) ? ' Pass it through JSON.stringify.' : '';
    if (!fitsParameter(checker, sqlType, type)) differ(`@${name}`, sqlType, type, advice);
  }

  const columns = described.columns.filter(({ type }) => type.name !== 'void');
  for (const [{ name, type: sqlType, nullableSource }, type] of pairUp('column', columns, statement.row)) {
    if (!isDecodedAlike(sqlType))
      differ(name, sqlType, type, ' Prisma and pg do not both decode that: cast it, as to int, float8 or text.');
    else if (!fitsResult(checker, sqlType, type)) differ(name, sqlType, type);

    const allowsNull = membersOf(type).some((member) => has(member, ts.TypeFlags.Null | ts.TypeFlags.Unknown));
    const isMarked = [`${name} ${NOT_NULL}`, `"${name}" ${NOT_NULL}`].some((mark) => statement.sql.includes(mark));
    if (nullableSource !== undefined && !allowsNull && !isMarked) {
      const advice = ` ${nullableSource} can be null. If the statement rules that out, write ${NOT_NULL} after the name.`;
      differ(name, sqlType, type, advice);
    }
  }
  return differences;
}

function isDecodedAlike(sqlType: SqlType): boolean {
  return sqlType.enumLabels ? !sqlType.isArray : isJson(sqlType) || sqlType.name in RESULT_KINDS;
}

function fitsParameter(checker: ts.TypeChecker, sqlType: SqlType, type: ts.Type): boolean {
  const { name, enumLabels } = sqlType;
  return valuesOf(checker, sqlType, type).every((value) => {
    if (enumLabels) return value?.isStringLiteral() && enumLabels.includes(value.value);
    return isOfKind(value, PARAMETER_KINDS[name]) || (name === 'bytea' && value?.getSymbol()?.name === 'Buffer');
  });
}

/** A type may be narrower than text, as a union of words is. It may not be narrower than an enum. */
function fitsResult(checker: ts.TypeChecker, sqlType: SqlType, type: ts.Type): boolean {
  if (isJson(sqlType)) return true;
  if (membersOf(type).some((member) => has(member, ts.TypeFlags.Undefined))) return false;
  if (sqlType.enumLabels)
    return sqlType.enumLabels.every((label) => checker.isTypeAssignableTo(checker.getStringLiteralType(label), type));
  return valuesOf(checker, sqlType, type).every((value) => isOfKind(value, RESULT_KINDS[sqlType.name]));
}

/** What the type, or each element of it, can be apart from null. Undefined stands for a value that should be an array. */
function valuesOf(checker: ts.TypeChecker, sqlType: SqlType, type: ts.Type): (ts.Type | undefined)[] {
  const present = (of: ts.Type): ts.Type[] =>
    membersOf(of).filter((member) => !has(member, ts.TypeFlags.Null | ts.TypeFlags.Undefined));
  if (!sqlType.isArray) return present(type);
  return present(type).flatMap((member): (ts.Type | undefined)[] => {
    const element = checker.isArrayLikeType(member) ? member.getNumberIndexType() : undefined;
    return element ? present(element) : [undefined];
  });
}

function isOfKind(type: ts.Type | undefined, kind: Kind | undefined): boolean {
  if (type === undefined || kind === undefined) return false;
  if (type.isIntersection()) return type.types.some((part) => isOfKind(part, kind));
  if (kind === 'string') return has(type, ts.TypeFlags.StringLike);
  if (kind === 'number') return has(type, ts.TypeFlags.NumberLike);
  if (kind === 'boolean') return has(type, ts.TypeFlags.BooleanLike);
  return type.getSymbol()?.name === kind;
}
