// This stands in for a document store. Every fiftieth document is ten times as large as the others.
const MIB = 2 ** 20;

export function listDocuments() {
  return Array.from({ length: 200 }, (_, at) => ({ id: at + 1, sizeMib: (at + 1) % 50 === 0 ? 100 : 10 }));
}

export function loadDocument({ id, sizeMib }) {
  const text = Buffer.alloc(sizeMib * MIB, 'The parties agree. ');
  if (id % 40 === 0) text.write('Unlimited liability.', text.length / 2);
  return text;
}
