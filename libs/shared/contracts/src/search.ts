import { z } from 'zod';
import { Id, Slug, text } from './common';

export const SearchQuery = z.strictObject({
  text: text(2000).meta({
    description:
      'An id, a text with ids in it, a shortened id such as `run_…52b669`, or the start of a tag or of the name of a workflow or project.',
  }),
  firstIn: Id.optional().meta({ description: 'A project whose matches come first.' }),
});
export type SearchQuery = z.infer<typeof SearchQuery>;

export const MatchKind = z.enum([
  'run',
  'deployment',
  'incident',
  'worker',
  'artifact',
  'environment',
  'project',
  'webhook',
  'delivery',
  'tag',
  'workflow',
]);
export type MatchKind = z.infer<typeof MatchKind>;

export const Match = z
  .object({
    kind: MatchKind,
    id: Id.nullable().meta({ description: 'Null for a tag and a workflow.' }),
    name: z.string().nullable().meta({ description: 'Its own name. For a run, that of its workflow.' }),
    status: z.string().nullable(),
    belongsTo: Id.nullable().meta({
      description: 'A worker’s deployment, an artifact’s latest deployment, or a delivery’s webhook.',
    }),
    projectId: Id,
    org: Slug,
    project: Slug,
    environment: Slug.nullable(),
  })
  .meta({ id: 'Match' });
export type Match = z.infer<typeof Match>;

export const Matches = z
  .object({
    items: z.array(Match).meta({ description: 'Up to 20: ids first, then whole names, then names that go on.' }),
    isPartial: z.boolean().meta({
      description: 'You can read over 50 projects. Tags, workflows and shortened ids were looked for in only 50.',
    }),
  })
  .meta({ id: 'Matches' });
export type Matches = z.infer<typeof Matches>;
