// The adapter for the Vercel AI SDK. It imports nothing from `ai`, and relies only on the shape of models and tools.
export * from './ai/model.js';
export * from './ai/tools.js';
