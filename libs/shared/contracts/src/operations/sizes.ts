import { z } from 'zod';
import { pageOf, PageQuery } from '../common';
import { Environment, GraceMs } from '../environments';
import * as sizes from '../sizes';
import { Conditional, DryRun, type Operations } from './operation';

const GraceParameter = z.coerce.number().pipe(GraceMs).optional();
const Resize = DryRun.extend({ drainGraceMs: GraceParameter, unsafeDrainGraceMs: GraceParameter });
const SizeChoice = z.strictObject({ size: z.string().max(200) });
const resize = { access: 'resize', query: Resize, response: sizes.SizeChangeReport } as const;

export const sizeOperations = {
  listSizes: {
    summary: 'List the size catalogue',
    access: 'signed_in',
    query: PageQuery,
    response: pageOf(sizes.CatalogueSize),
  },
  createSize: {
    summary: 'Add a size',
    access: 'operate',
    body: sizes.NewSize,
    response: sizes.CatalogueSize,
    status: 201,
  },
  updateSize: {
    summary: 'Edit or retire a size',
    access: 'operate',
    query: Conditional,
    body: sizes.SizeEdit,
    response: sizes.CatalogueSize,
  },
  listPlans: { summary: 'List plans', access: 'signed_in', query: PageQuery, response: pageOf(sizes.Plan) },
  putPlan: {
    summary: 'Create or replace a plan',
    access: 'operate',
    query: Conditional,
    body: sizes.PlanLimits,
    response: sizes.Plan,
  },

  getSizeSettings: {
    summary: 'Get each environment’s size and its source',
    access: 'inspect',
    response: sizes.SizeSettings,
  },
  setProjectSize: { summary: 'Set the project’s default size', body: SizeChoice, ...resize },
  clearProjectSize: { summary: 'Clear the project’s default size', ...resize },
  setEnvironmentSize: { summary: 'Set an environment’s size', body: SizeChoice, ...resize },
  clearEnvironmentSize: { summary: 'Clear an environment’s size', ...resize },
  setEscalation: {
    summary: 'Let runs move up to a ceiling size',
    access: 'resize',
    query: Conditional,
    body: z.strictObject({ maxSize: SizeChoice.shape.size }),
    response: Environment,
  },
  clearEscalation: { summary: 'Switch escalation off', access: 'resize', query: Conditional, response: Environment },
} as const satisfies Operations;
