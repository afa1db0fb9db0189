"use strict";

const TONES = ["failed", "unknown", "warning", "passed", "note"];
const byId = (id) => document.getElementById(id);

// The only way that anything enters the page. A string child is a text node, so it can't be markup.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) {
    if (child instanceof Node || typeof child === "string") element.append(child);
  }
  return element;
}

function button(selector, onClick, ...children) {
  const element = h(selector, ...children);
  element.type = "button";
  element.addEventListener("click", onClick);
  return element;
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const toneOf = (verdict) => ({ failed: "failed", unknown: "unknown", undeclared: "warning", clean: "passed" })[verdict] ?? "note";
const worstTone = (tones) => TONES.find((tone) => tones.includes(tone)) ?? "note";
const chip = (tone, text) => h(`span.chip.${tone}`, text);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  if (seconds < 59.95) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min${whole % 60 ? ` ${whole % 60} s` : ""}`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

function few(names, most = 3) {
  return names.length <= most ? names.join(", ") : counted(names.length, "agent");
}
