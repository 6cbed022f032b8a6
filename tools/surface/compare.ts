/** What users may rely on at one place of an interface, such as a field, a flag or a parameter. */
export interface Terms {
  /** May grow, and never shrink. */
  offers?: string[];
  /** What the user has to supply or cope with. May shrink, and never grow. */
  demands?: string[];
  /** Bounds on what the user sends, which may only widen. */
  atMost?: Record<string, number>;
  atLeast?: Record<string, number>;
}

/** By place. A place never goes; a new one binds nobody, unless its parent demands it. */
export type Surface = Record<string, Terms>;

/** Each way in which something that works against `before` could fail against `after`. */
export function findBreaks(before: Surface, after: Surface): string[] {
  const gone = Object.keys(before).filter((place) => !(place in after));
  const isInside = (place: string, outer: string): boolean =>
    place.startsWith(outer) && /^[ .[{(]/.test(place.slice(outer.length));
  return [
    ...gone.filter((place) => !gone.some((outer) => isInside(place, outer))).map((place) => `${place}: is gone`),
    ...Object.entries(before).flatMap(([place, terms]) => {
      const now = after[place];
      return now ? changes(terms, now).map((change) => `${place}: ${change}`) : [];
    }),
  ];
}

function changes(before: Terms, after: Terms): string[] {
  const missing = (from: string[] = [], all: string[] = []): string[] => all.filter((item) => !from.includes(item));
  return [
    ...missing(after.offers, before.offers).map((offer) => `no longer ${offer}`),
    ...missing(before.demands, after.demands).map((demand) => `now ${demand}`),
    ...Object.entries(after.atMost ?? {})
      .filter(([name, bound]) => bound < (before.atMost?.[name] ?? Infinity))
      .map(([name, bound]) => `${name} is down to ${bound}`),
    ...Object.entries(after.atLeast ?? {})
      .filter(([name, bound]) => bound > (before.atLeast?.[name] ?? -Infinity))
      .map(([name, bound]) => `${name} is up to ${bound}`),
  ];
}

/** Adds to what is known of a place. */
export function note(
  surface: Surface,
  place: string,
  { offers = [], demands = [], atMost, atLeast }: Terms = {},
): void {
  const terms = (surface[place] ??= {});
  if (offers.length > 0) terms.offers = [...new Set([...(terms.offers ?? []), ...offers])];
  if (demands.length > 0) terms.demands = [...new Set([...(terms.demands ?? []), ...demands])];
  if (atMost) terms.atMost = { ...terms.atMost, ...atMost };
  if (atLeast) terms.atLeast = { ...terms.atLeast, ...atLeast };
}
