export interface Place {
  /** From the root of the repository, with forward slashes. */
  file: string;
  line: number;
}

export interface Fault extends Place {
  message: string;
}

export type Access = 'read' | 'write' | 'delete';

export interface TableUse extends Place {
  table: string;
  access: Access;
  /** The statement's name, or for a Prisma call its model and method. */
  query: string;
}
