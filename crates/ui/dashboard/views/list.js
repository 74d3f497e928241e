// A view that is one list from the log, with a search box and pages.

import { keepFilters } from "../address.js";
import { Pager, make, redraw, searchBox } from "../dom.js";
import { Loader, get } from "../server.js";

/** @import {Child, Page} from "../dom.js" */
/** @import {View} from "../run.js" */

/**
 * @template {Page<unknown>} P
 * @param {string} route
 * @param {string} noun
 * @param {Record<string, string>} filters
 * @param {(page: P) => Child[]} drawRows
 * @returns {View}
 */
export function searchableList(route, noun, filters, drawRows) {
  const rows = make("div", "rows");
  const pager = new Pager(noun, async () => {
    await loader.now();
    element.scrollIntoView();
  });
  pager.offset = Number(filters.offset) || 0;
  const search = searchBox(`Search ${noun.toLowerCase()}`, filters.search ?? "", () => {
    pager.offset = 0;
    keepFilters({ search: search.value });
    loader.now();
  });
  /** @type {Loader<P>} */
  const loader = new Loader(
    () => get(route, { search: search.value, offset: pager.offset }),
    (page) => {
      if (!element.isConnected) return;
      keepFilters({ offset: page.offset || undefined });
      pager.update(page);
      redraw(rows, page, () => (page.total ? drawRows(page) : [make("p", "empty", `No ${noun.toLowerCase()} to show.`)]));
    },
  );
  const element = make("div", "", make("div", "tools", search), loader.problem, rows, pager.element);
  return { element, topics: ["log"], refresh: () => loader.soon() };
}
