/** Maps the items through an async function, at most `lanes` at a time, and keeps their order. */
export async function mapInLanes(items, lanes, fn) {
  const results = [];
  const entries = items.entries();
  const lane = async () => {
    for (const [index, item] of entries) results[index] = await fn(item);
  };
  await Promise.all(Array.from({ length: lanes }, lane));
  return results;
}
