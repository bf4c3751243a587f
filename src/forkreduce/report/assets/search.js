// Finding words, whatever their case, accents, quotation marks and hyphens.
const SEARCHED = "h3, .question, .line, .quote > span, .claimed bdi, .mark bdi";
// A run of spaces, dashes and quotation marks (but not a lone space), a thousands comma, or a character beyond ASCII.
const FOLDED = /(?! \w)([\s\-\u00ad\u2010-\u2015\u2212"'`´«»\u2018-\u201f]+)|,(?=\d{3})|([^\0-\x7f])/gu;
const MOST_HIGHLIGHTS = 3000;
const plainLetters = new Map();

function plainLetter(letter) {
  if (!plainLetters.has(letter)) {
    plainLetters.set(letter, letter.normalize("NFKD").replace(/[\p{M}\p{Cf}]/gu, "").toLowerCase().replace("ς", "σ"));
  }
  return plainLetters.get(letter);
}

function plainGap(gap, text, start) {
  if (/^[-\u00ad\u2010]\n$/.test(gap)) return ""; // A word that was broken at the end of a line.
  const isInRange = /\d/.test(text[start - 1]) && /\d/.test(text[start + gap.length]);
  return isInRange || /[\s\u2013-\u2015]/.test(gap) ? " " : "";
}

// `shifts` is filled with pairs: an offset in the folded text, and how much further on it lies in the text itself.
function fold(text, shifts) {
  let shift = 0;
  const folded = text.replace(FOLDED, (found, gap, letter, start) => {
    let plain = "";
    if (gap) plain = plainGap(gap, text, start);
    if (letter) plain = plainLetter(letter);
    if (shifts && plain.length !== found.length) {
      shift += found.length - plain.length;
      shifts.push([start + found.length - shift, shift]);
    }
    return plain;
  });
  return folded.toLowerCase();
}

// An answer must have all the `words`. The source must have them in a row, as the `phrase`.
function parseSearch(search = "") {
  const patterns = search.split(/\s+/).map((word) => {
    const pieces = word.split(/\p{Pd}/u).map((piece) => fold(piece).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    return pieces.filter(Boolean).join(" ?");
  });
  const words = patterns.filter(Boolean);
  if (!words.length) return { words };
  return {
    words: words.map((word) => new RegExp(word)),
    anyWord: new RegExp(words.join("|"), "g"),
    phrase: new RegExp(words.join(" ?"), "g"),
  };
}

const joinedText = (elements) => elements.map((element) => `${element.textContent} \n`).join("");
const searchedText = (card) => fold(joinedText(all(SEARCHED, card)));
const hasWords = (words, text, name) => words.every((word) => word.test(name) || word.test(text));

// The index of the last member for which `isBefore` holds, or -1. It holds for a first part of the list.
function lastIndex(list, isBefore) {
  let [low, high] = [-1, list.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (isBefore(list[middle])) low = middle;
    else high = middle - 1;
  }
  return low;
}

// Each match in the elements' text, as a range. A match may run from one element into the next.
function rangesOf(pattern, elements) {
  if (!pattern) return [];
  const nodes = [];
  let text = "";
  for (const element of elements) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      nodes.push([text.length, walker.currentNode]);
      text += walker.currentNode.data;
    }
    text += " \n";
  }
  const shifts = [];
  const folded = fold(text, shifts);
  const locate = (foldedOffset, extra) => {
    const offset = foldedOffset + (shifts[lastIndex(shifts, ([at]) => at <= foldedOffset)]?.[1] ?? 0);
    const [start, node] = nodes[Math.max(0, lastIndex(nodes, ([at]) => at <= offset))];
    return [node, Math.min(offset - start + extra, node.length)];
  };
  return Array.from(folded.matchAll(pattern), (match) => {
    const [startContainer, startOffset] = locate(match.index, 0);
    const [endContainer, endOffset] = locate(match.index + match[0].length - 1, 1);
    return new StaticRange({ startContainer, startOffset, endContainer, endOffset });
  });
}

// The browser paints the ranges, so the text itself is left as it is.
function highlight(name, ranges, priority = 0) {
  CSS.highlights?.set(name, Object.assign(new Highlight(...ranges.slice(0, MOST_HIGHLIGHTS)), { priority }));
}

function boxOf(staticRange) {
  const range = new Range();
  range.setStart(staticRange.startContainer, staticRange.startOffset);
  range.setEnd(staticRange.endContainer, staticRange.endOffset);
  return range.getBoundingClientRect();
}
