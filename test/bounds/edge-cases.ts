// Makes requests from an operation's schemas alone, so that a new route or field is tested without being named.
import { z } from 'zod';

const MAX_TRIED_ITEMS = 30;
const ORDINARY_TEXTS = ['spare', 'run_none', '3', '2030-01-01T00:00:00Z', 'someone@example.com', 'a long enough text'];
/** PostgreSQL stores neither, so each is tried wherever a schema lets it through. */
export const UNSTORABLE_TEXTS = ['a\0', 'a\ud800'];
const EDGE_TEXTS = [
  ...['', ' ', "'; --", '%_\\', '__proto__', '-1', '999999999', '9999999999', '999999999999999'],
  ...['0002-01-02T00:00:00+23:59', '9998-12-31T23:59:59-23:59', '0000-01-01T00:00:00Z'],
  ...['"\\u0000"', '{"message":"\\ud800"}', 'null', '1e999'],
];
const WRONG_TYPES = [null, [], {}, true, 1.5, 'text'];

export class EdgeCases {
  /** `known` has values by the name of their field, such as the ids of things that exist. */
  constructor(schema, known) {
    this.root = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
    this.known = known;
  }

  resolve(schema) {
    return schema.$ref ? this.resolve(this.root.$defs[schema.$ref.split('/').at(-1)]) : schema;
  }

  /** An ordinary value, with the fields that are required or known. */
  example(reference = this.root, name = '') {
    const schema = this.resolve(reference);
    const { type, minimum = 1, properties = {}, required = [] } = schema;
    const branches = schema.anyOf ?? schema.oneOf;
    if (branches) return this.example(branches[0], name);
    if (fits(schema, this.known[name])) return this.known[name];
    if ('const' in schema || schema.enum) return schema.const ?? schema.enum[0];
    if (type === 'array') return [this.example(schema.items, name)];
    if (type === 'string') return ORDINARY_TEXTS.find((text) => fits(schema, text));
    if (type === 'boolean') return false;
    if (type !== 'object') return Math.max(minimum, 1);
    const names = Object.keys(properties).filter(
      (field) => required.includes(field) || this.known.with?.includes(field),
    );
    return Object.fromEntries(names.map((field) => [field, this.example(properties[field], field)]));
  }

  /** For each place in the schema, however deep, the values that differ from the example only there. */
  *byPlace(reference = this.root, name = '', put = (value) => value, place = '') {
    const schema = this.resolve(reference);
    const branches = schema.anyOf ?? schema.oneOf;
    for (const [at, branch] of (branches ?? []).entries()) yield* this.byPlace(branch, name, put, `${place}|${at}`);
    if (branches) return;

    const example = this.example(schema, name);
    if (place !== '') yield { place, edges: edgesOf(schema, example), put };
    if (schema.type === 'array') yield* this.byPlace(schema.items, name, (item) => put([item]), `${place}.0`);
    for (const [field, inner] of Object.entries(schema.properties ?? {}))
      yield* this.byPlace(inner, field, (value) => put({ ...example, [field]: value }), `${place}.${field}`);
  }
}

function fits({ type, pattern = '', minLength = 0, enum: options, const: only }, value) {
  if (value === undefined || (only !== undefined && only !== value) || options?.includes(value) === false) return false;
  if (type === 'string') return typeof value === 'string' && value.length >= minLength && RegExp(pattern).test(value);
  return type === 'integer' ? Number.isInteger(value) : type === (Array.isArray(value) ? 'array' : typeof value);
}

function edgesOf(schema, example) {
  const { type, minimum = -1e300, maximum = 1e300, maxLength = 300, maxItems = MAX_TRIED_ITEMS } = schema;
  if (schema.enum) return [...schema.enum, ...WRONG_TYPES];
  if (type === 'integer' || type === 'number') return [minimum, maximum, minimum - 1, maximum + 1, ...WRONG_TYPES];
  if (type === 'array') return [Array(Math.min(maxItems, MAX_TRIED_ITEMS)).fill(example[0]), ...WRONG_TYPES];
  if (type === 'object')
    return [example, ...UNSTORABLE_TEXTS.map((key) => ({ ...example, [key]: key })), ...WRONG_TYPES];
  const long = ['x', '€'].map((letter) => letter.repeat(maxLength));
  return [...UNSTORABLE_TEXTS, ...long, `${long[0]}x`, ...EDGE_TEXTS, ...WRONG_TYPES];
}
