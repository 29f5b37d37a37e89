// This tab's own storage, which outlasts a reload. A browser may refuse it, or find it full.

export function load(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`mergescope-${name}`));
  } catch {
    return null;
  }
}

export function store(name, value) {
  try {
    // Removed first, so that a value that does not fit leaves no older one behind.
    sessionStorage.removeItem(`mergescope-${name}`);
    sessionStorage.setItem(`mergescope-${name}`, JSON.stringify(value));
  } catch {
    // The server has its own copy.
  }
}
