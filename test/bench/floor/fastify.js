// The least that an authenticated read can cost: node fastify.js PORT DATABASE_URL
import Fastify from 'fastify';
import pg from 'pg';

const [port, connectionString] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString });
const text = 'SELECT id, slug FROM projects WHERE id = $1';
await Fastify()
  .get('/:id', async ({ params }) => (await pool.query({ name: 'project', text, values: [params.id] })).rows[0])
  .listen({ port: Number(port), host: '127.0.0.1' });
console.log('listening');
