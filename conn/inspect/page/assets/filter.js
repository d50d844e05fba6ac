// The tree's filter. The server applies the same rule, inspect.Query.Match, to a tree that is too large to send whole.

function fold(text) {
  try {
    return decodeURIComponent(text).toLowerCase();
  } catch {
    return text.toLowerCase(); // it has a percent sign that is no escape
  }
}

export const wordsOf = (match) => fold(match).split(/[\s/]+/).filter(Boolean);

export function matches(path, words) {
  const text = fold(path);
  let from = 0;
  for (const word of words) {
    const at = text.indexOf(word, from);
    if (at < 0) return false;
    from = at + word.length;
  }
  return true;
}
