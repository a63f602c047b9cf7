// JSON values in Web Storage. A browser can block it or run out of space, so no function throws.

/** `area` is "localStorage" or "sessionStorage". Returns null if `key` is absent. */
export function readStored(area, key) {
  try {
    return JSON.parse(window[area].getItem(key));
  } catch {
    return null;
  }
}

/** Stores `value`, or removes `key` if it is null. Returns whether that succeeded. */
export function writeStored(area, key, value) {
  try {
    if (value === null) window[area].removeItem(key);
    else window[area].setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function listStoredKeys(area) {
  try {
    return Object.keys(window[area]);
  } catch {
    return [];
  }
}
