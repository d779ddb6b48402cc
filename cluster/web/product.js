// A product's picture, name and details, in results and in the catalog.

import { call, json } from "./api.js";
import { byId, count, element, showBlob } from "./dom.js";

/** Fetched, because an <img> cannot send the key. */
export function picture(product_id, image_id) {
  const image = element("img", "packshot");
  image.alt = "";
  call(`v1/picture?${new URLSearchParams({ product_id, image_id })}`)
    .then(async (response) => showBlob(image, await response.blob()))
    .catch(() => (image.alt = "No picture"));
  return image;
}

/** The id, and under it the product's title if its metadata has one. */
export function caption({ product_id, metadata }) {
  const field = Object.keys(metadata).find((name) => /^(product.?)?(title|name|display.?name)$/i.test(name));
  const title = field ? element("bdi", "quiet", text(metadata[field])) : null;
  return element("span", "caption", element("bdi", "id", product_id), title);
}

/** A button that opens the product's details. */
export function card(product, imageIds, ...children) {
  const button = element("button", "card", ...children);
  button.onclick = () => {
    const fields = Object.entries(product.metadata).flatMap(([name, value]) => [
      element("dt", "quiet", name),
      element("dd", "", text(value)),
    ]);
    byId("product-title").textContent = product.product_id;
    byId("product-details").replaceChildren(
      element("div", "gallery", ...imageIds.map((id) => picture(product.product_id, id))),
      element("dl", "", ...fields),
    );
    byId("product-dialog").showModal();
  };
  return button;
}

export async function showStats() {
  const stats = await json("v1/stats");
  byId("stats").textContent = `${count(stats.products, "product")} · ${count(stats.images, "image")}`;
}

const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
