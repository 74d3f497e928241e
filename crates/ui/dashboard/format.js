// Numbers, times and paths, as people read them.

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} timestamp */
export function timeOfDay(timestamp) {
  return new Date(timestamp).toLocaleTimeString(undefined, { hourCycle: "h23" });
}

/**
 * The time, with the date unless it is today's.
 * @param {string} timestamp
 */
export function moment(timestamp) {
  const date = new Date(timestamp);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "short", hourCycle: "h23" });
}

/** @param {string} path */
export function lastName(path) {
  return path.split("/").at(-1) || path;
}

/**
 * @param {string} path
 * @param {string} folder
 */
export function relative(path, folder) {
  return path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * The install script or MCP server that acted, if one did.
 * @param {{package?: string | null, server?: string | null}} actor
 */
export function actingFor(actor) {
  if (actor.package) return `${actor.package}'s install script`;
  return actor.server ? `the MCP server ${actor.server}` : null;
}
