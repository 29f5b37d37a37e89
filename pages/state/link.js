// The address of this page with a query, ready to copy.
import { copyButton, el } from "../components/base/dom.js";

export default function (root, query) {
  const address = `${location.origin}${location.pathname}?${query}`;
  const field = el("input", { readonly: true, value: address, "aria-label": "Link", onfocus: () => field.select() });
  root.replaceChildren(
    field,
    copyButton("Copy", () => address),
  );
}
