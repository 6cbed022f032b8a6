import { note, type Surface } from './compare';
import { type Schema, SchemaReader } from './json-schema';

type Content = Record<string, { schema?: Schema }>;

interface Operation {
  operationId: string;
  'x-access': unknown;
  security: Record<string, unknown>[];
  parameters: { name: string; in: string; required?: boolean; schema: Schema }[];
  requestBody?: { required: boolean; content: Content };
  responses: Record<string, { content?: Content }>;
}

export interface OpenApi {
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Schema> };
}

/** Of the API, which includes the worker protocol and the bodies of webhooks. */
export function restSurface({ paths, components }: OpenApi): Surface {
  const surface: Surface = {};
  const reader = new SchemaReader(surface, components.schemas);
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const { operationId, security, parameters, requestBody, responses } = operation;
      const route = `${method.toUpperCase()} ${path}`;
      note(surface, route, {
        offers: [
          `is named ${operationId}`,
          `has the access rule ${JSON.stringify(operation['x-access'])}`,
          ...security.flatMap(Object.keys).map((scheme) => `takes a ${scheme} credential`),
        ],
        demands: [
          ...parameters.filter(({ required }) => required).map(({ name }) => `requires ${name}`),
          ...(requestBody?.required ? ['requires a body'] : []),
        ],
      });
      for (const parameter of parameters) reader.sent(`${route} ${parameter.in} ${parameter.name}`, parameter.schema);
      for (const [type, { schema = {} }] of Object.entries(requestBody?.content ?? {}))
        reader.sent(`${route} body${suffixOf(type)}`, schema);
      for (const [status, { content = {} }] of Object.entries(responses)) {
        // Refusals are alike on every route, so a change to them is told once.
        const place = status === 'default' ? 'refusal' : `${route} ${status}`;
        note(surface, place);
        for (const [type, { schema = {} }] of Object.entries(content)) reader.received(place + suffixOf(type), schema);
      }
    }
  }
  return surface;
}

const suffixOf = (type: string): string => (type.endsWith('json') ? '' : ` (${type})`);
