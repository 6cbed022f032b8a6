import {
  endpointOf,
  ImageRequest,
  type Operation,
  type OperationName,
  operations,
  ProblemDetails,
} from '@berthage/contracts';
import { z } from 'zod';

type JsonSchema = z.core.JSONSchema.BaseSchema;
type Use = 'query' | 'body' | 'answer';

/** Answers may gain fields and enum values, so a client that is generated from their schemas must not refuse those. */
function leaveOpen(schema: JsonSchema): void {
  if (schema.additionalProperties === false) delete schema.additionalProperties;
  if (schema.enum === undefined) return;
  schema.examples = schema.enum;
  delete schema.enum;
}

/** The OpenAPI 3.1 document, made from the contracts that the server validates by. */
export function openApiDocument(version: string): object {
  const schemas: Record<string, unknown> = {};
  const toJsonSchema = (schema: z.ZodType, use: Use): JsonSchema => {
    const converted = z.toJSONSchema(schema, {
      io: use === 'body' ? 'input' : 'output',
      override: ({ jsonSchema }) => use === 'answer' && leaveOpen(jsonSchema),
    });
    const { $defs, $schema, ...rest } = JSON.parse(
      JSON.stringify(converted).replaceAll('#/$defs/', '#/components/schemas/'),
    ) as JsonSchema;
    Object.assign(schemas, $defs);
    return rest;
  };
  const json = (schema: z.ZodType, use: Use, type = 'application/json'): object => ({
    [type]: { schema: toJsonSchema(schema, use) },
  });

  const paths: Record<string, Record<string, object>> = {};
  for (const name of Object.keys(operations) as OperationName[]) {
    const { summary, access, query, body, response, status }: Operation = operations[name];
    const { method, path } = endpointOf(name);
    const header = (headerName: string): object => ({ name: headerName, in: 'header', schema: { type: 'string' } });
    const parameters = [
      ...[...path.matchAll(/:(\w+)/g)].map(([, param]) => ({
        name: param,
        in: 'path',
        required: true,
        schema: { type: 'string' },
      })),
      ...Object.entries(query ? (toJsonSchema(query, 'query').properties ?? {}) : {}).map(([param, schema]) => ({
        name: param,
        in: 'query',
        schema,
      })),
      ...(method !== 'GET' && access !== 'worker' && access !== 'public' ? [header('Idempotency-Key')] : []),
      ...(query?.shape.dryRun ? [header('If-Match')] : []),
      ...(response === 'event_stream' ? [header('Last-Event-ID')] : []),
    ];
    const contentOf = (answer: Operation['response']): object | undefined =>
      answer === 'event_stream' ? { 'text/event-stream': {} } : answer && json(answer, 'answer');
    // A route that creates one thing, and previews it as another, names the two in that order.
    const [done, preview] =
      query?.shape.dryRun && response instanceof z.ZodUnion ? (response.options as z.ZodType[]) : [response, response];
    const answersAtOnce = status !== undefined && (query?.shape.dryRun ?? query?.shape.wait) !== undefined;

    (paths[path.replace(/:(\w+)/g, '{$1}')] ??= {})[method.toLowerCase()] = {
      operationId: name,
      summary,
      'x-access': access,
      security: access === 'public' ? [] : [{ bearer: [] }, ...(access === 'worker' ? [] : [{ session: [] }])],
      parameters,
      requestBody: body && {
        required: body === 'archive' || !body.safeParse({}).success,
        content: body === 'archive' ? { 'application/gzip': {}, ...json(ImageRequest, 'body') } : json(body, 'body'),
      },
      responses: {
        ...(answersAtOnce && {
          200: { description: 'The preview, or the run once it has ended', content: contentOf(preview) },
        }),
        [status ?? (response ? 200 : 204)]: { description: 'Done', content: contentOf(done) },
        default: { description: 'Refused', content: json(ProblemDetails, 'answer', 'application/problem+json') },
      },
    };
  }
  const securitySchemes = {
    bearer: { type: 'http', scheme: 'bearer' },
    session: { type: 'apiKey', in: 'cookie', name: 'berthage_session' },
  };
  return { openapi: '3.1.0', info: { title: 'Berthage', version }, paths, components: { schemas, securitySchemes } };
}
