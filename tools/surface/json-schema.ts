import { note, type Surface } from './compare';

export interface Schema {
  $ref?: string;
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  type?: string | string[];
  enum?: unknown[];
  /** In an answer, the values of an enum that may grow. */
  examples?: unknown[];
  const?: unknown;
  default?: unknown;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  items?: Schema | boolean;
  [keyword: string]: unknown;
}

const UPPER = ['maximum', 'exclusiveMaximum', 'maxLength', 'maxItems', 'maxProperties'];
const LOWER = ['minimum', 'exclusiveMinimum', 'minLength', 'minItems', 'minProperties'];
const RULES = ['pattern', 'format', 'multipleOf', 'uniqueItems', 'propertyNames', 'prefixItems', 'not'];

/** Notes the terms of values that users send, which may only get freer, and of those that they get, which may only get surer. */
export class SchemaReader {
  constructor(
    private readonly surface: Surface,
    private readonly named: Record<string, Schema> = {},
  ) {}

  sent(place: string, schema: Schema): void {
    this.walk(place, schema, (at, variant) => {
      const values = valuesOf(variant);
      const types = typesOf(variant).flatMap((type) => (type === 'number' ? [type, 'integer'] : type));
      note(this.surface, at, {
        offers: [
          ...[...types, ...values].map((what) => `takes ${what}`),
          ...('default' in variant ? [`defaults to ${JSON.stringify(variant.default)}`] : []),
        ],
        demands: [
          ...(variant.required ?? []).map((name) => `requires ${name}`),
          ...(values.length > 0 ? ['takes only listed values'] : []),
          ...(variant.additionalProperties === false ? ['refuses other fields'] : []),
          ...RULES.filter((rule) => rule in variant).map((rule) => `has the ${rule} ${JSON.stringify(variant[rule])}`),
        ],
        atMost: boundsOf(variant, UPPER),
        atLeast: boundsOf(variant, LOWER),
      });
    });
  }

  received(place: string, schema: Schema): void {
    this.walk(place, schema, (at, variant) =>
      note(this.surface, at, {
        offers: [
          ...(variant.required ?? []).map((name) => `always has ${name}`),
          // Clients must accept new values, but one that goes has most likely been renamed.
          ...valuesOf({ enum: variant.examples, ...variant }).map((value) => `gives ${value}`),
          ...(typeof variant.format === 'string' ? [`is a ${variant.format}`] : []),
        ],
        demands: typesOf(variant).map((type) => `may be ${type}`),
      }),
    );
  }

  private walk(
    place: string,
    schema: Schema,
    visit: (at: string, variant: Schema) => void,
    within: string[] = [],
  ): void {
    const { $ref, anyOf, oneOf, allOf, ...own } = schema;
    note(this.surface, place);
    if ($ref !== undefined) {
      const target = this.named[$ref.replace(/.*\//, '')];
      if (target === undefined) throw new Error(`${place} refers to ${$ref}, which is not there`);
      if (!within.includes($ref)) this.walk(place, { ...target, ...own }, visit, [...within, $ref]);
      return;
    }
    const variants = anyOf ?? oneOf ?? allOf;
    if (variants) {
      for (const variant of variants) this.walk(place + tagOf(variant), { ...variant, ...own }, visit, within);
      return;
    }
    visit(place, own);
    const parts = {
      ...Object.fromEntries(Object.entries(own.properties ?? {}).map(([name, part]) => [`.${name}`, part])),
      '.*': own.additionalProperties,
      '[]': own.items,
    };
    for (const [step, part] of Object.entries(parts))
      if (typeof part === 'object') this.walk(place + step, part, visit, within);
  }
}

/** Tells the members of a union apart, whatever their order. */
function tagOf({ properties = {} }: Schema): string {
  const [name, tag] = Object.entries(properties).find(([, part]) => 'const' in part) ?? [];
  return name === undefined ? '' : `{${name}=${String(tag?.const)}}`;
}

const typesOf = ({ type = 'anything' }: Schema): string[] => [type].flat();

function valuesOf(schema: Schema): string[] {
  return (schema.enum ?? ('const' in schema ? [schema.const] : [])).map((value) => JSON.stringify(value));
}

function boundsOf(schema: Schema, names: readonly string[]): Record<string, number> | undefined {
  const given = names.filter((name) => name in schema);
  return given.length === 0 ? undefined : Object.fromEntries(given.map((name) => [name, Number(schema[name])]));
}
