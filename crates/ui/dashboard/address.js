// What the page shows is in its address: `#RUN/TAB?FILTERS`.

/** @typedef {Record<string, string | number | null | undefined>} Parameters */

/**
 * A query string, without the parameters that have no value.
 * @param {Parameters} parameters
 */
export function queryOf(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}` : "";
}

/**
 * @param {string} run
 * @param {string} tab
 * @param {Parameters} filters
 */
export function addressOf(run, tab = "story", filters = {}) {
  return `#${run}/${tab}${queryOf(filters)}`;
}

export function currentAddress() {
  const [, run = "", tab = "", query = ""] = /^#([\w.-]*)\/?(\w*)\??(.*)/.exec(location.hash) ?? [];
  return { run, tab: tab || "story", filters: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * Notes a view's filters, for a reload, without making a step for the back button.
 * @param {Parameters} changed
 */
export function keepFilters(changed) {
  const { run, tab, filters } = currentAddress();
  history.replaceState(null, "", addressOf(run, tab, { ...filters, ...changed }));
}
