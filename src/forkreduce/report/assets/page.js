"use strict";
// What all the page's scripts share. They are joined into one when the page is written.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const corpus = document.querySelector(".corpus");
const opened = document.getElementById("opened");
const isNarrow = () => matchMedia("(max-width: 860px)").matches;
const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
const nameOf = (element) => decodeURIComponent(element.closest("[data-name]").dataset.name);
const announce = (element) => document.dispatchEvent(new CustomEvent("shown", { detail: element }));

// The view, its filter and its selection, as the address gives them.
let place = {};

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The filter in words, which also stand on a printed page.
function filterWords(view) {
  const status = view.querySelector("[name=status]").selectedOptions[0];
  const parts = [place.search && `“${place.search}”`, place.status && status?.text, place.value];
  return parts.filter(Boolean).join(", ");
}

function showControls(view) {
  for (const control of all(".toolbar [name], [name=question]", view)) {
    const value = place[control.name] ?? "";
    if (control.value !== value) control.value = value;
    if (control.selectedIndex !== -1) continue;
    // A link can name a choice that this review no longer has.
    control.selectedIndex = 0;
    delete place[control.name];
  }
}

document.body.classList.add("scripted");
addEventListener("beforeprint", () => all("details").forEach((details) => (details.open = true)));
