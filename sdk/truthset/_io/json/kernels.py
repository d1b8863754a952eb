"""Kernels that parse JSON onto a tape, and read the tape.

The tape has one *node* for each value, in the order of the text. A node's tag holds its kind and,
above `KIND_BITS`, the number of its key if it is in an object. Its payload is a number itself, or
two halves: for text, its start and length, and for an array or object, the node of the value
that follows it and its number of children. There may be unused nodes before that one.
Node 0 is a null that stands for any missing value.

The text must end in zero bytes, which end every scan.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from truthset_native import Bytes, FloatGrid, Floats, Int32s, IntGrid, Ints, inline, kernel

# LONG is a number left as text, for Python to convert.
NULL, FALSE, TRUE, INT, FLOAT, LONG, STRING, ARRAY, OBJECT = range(9)
KIND_BITS = 4
KIND = 2**KIND_BITS - 1
HALF = 32
LOW = 2**HALF - 1

(
    DONE,
    PAUSED,
    EXPECTED_VALUE,
    EXPECTED_KEY,
    EXPECTED_COLON,
    EXPECTED_COMMA,
    BAD_STRING,
    BAD_NUMBER,
    TRAILING_TEXT,
    TOO_DEEP,
    TOO_MANY_KEYS,
) = range(11)
# The state of a parse. CLOSER is the bracket that ends the PARENT, and CLOSED is the node that last
# ended. KEYS and LONGS are counts. LONE is the position of a lone surrogate, or 0.
POSITION, NODE, DEPTH, PARENT, CHILDREN, CLOSER, CLOSED, KEYS, LONGS, LONE, STATE_SIZE = range(11)
# The columns of the table of keys. FOLLOWER is the key that last came next, and is tried first.
KEY_START, KEY_LENGTH, FOLLOWER = range(3)
LARGEST_EXPONENT = 250
MOST_DIGITS = 18  # Any integer of this many digits fits in 64 bits.
BLOCK = 32  # Strings are scanned this many bytes at a time.

QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, DOT, ZERO, NINE = b'"\\,:-+.09'
OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
LETTER_E, LETTER_U, SLASH = b"eu/"
CONTROL_LETTERS, CONTROLS = (int.from_bytes(chars, "little") for chars in (b"bfnrt", b"\b\f\n\r\t"))
# Each word as an integer, first letter lowest. Python's json module writes the last two.
WORD_NULL, WORD_TRUE, WORD_FALSE, WORD_NAN, WORD_INFINITY = (
    int.from_bytes(word, "little") for word in (b"null", b"true", b"false", b"NaN", b"Infinity")
)


@kernel
def count_nodes(text: Bytes) -> int:
    """An upper limit on the tape's length: a value follows a comma or a bracket, or opens one."""
    count = 0
    for at in range(len(text)):
        count += (text[at] == COMMA) + 2 * ((text[at] | 32) == OPEN_OBJECT)
    return count + 2


@inline
def _byte(text: Bytes, at: int) -> Any:
    """An unsigned index skips Numba's negative-index check, and a signed value avoids casts."""
    return np.int64(text[np.uint64(at)])


@inline
def _skip_space(text: Bytes, at: int) -> int:
    while _byte(text, at) <= 32 and (
        _byte(text, at) == 32
        or _byte(text, at) == 10
        or _byte(text, at) == 13
        or _byte(text, at) == 9
    ):
        at += 1
    return at


@inline
def _hexadecimal(text: Bytes, at: int) -> int:
    """The value of four hexadecimal digits, or -1."""
    value = 0
    for offset in range(4):
        digit, letter = _byte(text, at + offset) - ZERO, (_byte(text, at + offset) | 32) - 97
        if not (0 <= digit < 10 or 0 <= letter < 6):
            return -1
        value = 16 * value + (digit if 0 <= digit < 10 else letter + 10)
    return value


@inline
def _unescaped(letter: int) -> int:
    if letter == BACKSLASH or letter == QUOTE or letter == SLASH:  # noqa: SIM109
        return letter
    for shift in range(0, 40, 8):
        if letter == (CONTROL_LETTERS >> shift) & 255:
            return (CONTROLS >> shift) & 255
    return -1


@inline
def _is_plain(text: Bytes, at: int) -> bool:
    """Whether a block has no quote, backslash or control character. It compiles to vectors."""
    block, special = text[at : at + BLOCK], False
    for index in range(len(block)):
        special |= (block[index] == QUOTE) | (block[index] == BACKSLASH) | (block[index] < 32)
    return not special


@inline
def _low_surrogate(text: Bytes, at: int) -> int:
    """The value of the escape here if it is the second half of a surrogate pair, or else -1."""
    if _byte(text, at) != BACKSLASH or _byte(text, at + 1) != LETTER_U:
        return -1
    code = _hexadecimal(text, at + 2)
    return code if code >> 10 == 0x37 else -1


@inline
def _string_end(text: Bytes, at: int, state: Ints) -> int:
    """The position of the string's closing quote, or the negated position of an error."""
    while True:
        while _is_plain(text, at):
            at += BLOCK
        while _byte(text, at) != QUOTE and _byte(text, at) != BACKSLASH and _byte(text, at) >= 32:
            at += 1
        if _byte(text, at) != BACKSLASH:
            return at if _byte(text, at) == QUOTE else -at
        letter = _byte(text, at + 1)
        code = _hexadecimal(text, at + 2) if letter == LETTER_U else _unescaped(letter)
        if code < 0:
            return -at
        if code >> 10 == 0x36 and _low_surrogate(text, at + 6) > 0:
            at += 6
        elif code >> 11 == 0x1B:
            state[LONE] = at
        at += 2


@inline
def _dekker_split(value: float) -> tuple[float, float]:
    """Dekker's split into two numbers whose products are exact."""
    scaled = value * 134217729.0
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _nearest_float(digits: int, exponent: int, powers: FloatGrid) -> float:
    """`digits * 10**exponent`, correctly rounded, or NaN if the rounding is uncertain."""
    if digits < 2**53 and -22 <= exponent <= 22:  # Both are exact, so one rounding remains.
        power = powers[np.uint64(LARGEST_EXPONENT + abs(exponent)), 0]
        return float(digits * power if exponent > 0 else digits / power)
    if abs(exponent) > LARGEST_EXPONENT:
        return math.nan
    # Multiply in twice the precision, each factor being a float plus its remainder.
    power = powers[LARGEST_EXPONENT + exponent, 0]
    power_rest = powers[LARGEST_EXPONENT + exponent, 1]
    number = float(digits)
    product = number * power
    (a, b), (c, d) = _dekker_split(number), _dekker_split(power)
    rest = ((a * c - product) + a * d + b * c) + b * d
    rest += number * power_rest + (digits - int(number)) * power
    nearest = product + rest
    error = rest - (nearest - product)
    return float(nearest) if nearest + error * 1.000001 == nearest else math.nan


@inline
def _significant_digits(text: Bytes, start: int, stop: int) -> int:
    count = 0
    for at in range(start, stop):
        count += _byte(text, at) > ZERO or (count > 0 and _byte(text, at) == ZERO)
    return count


@inline
def _number(text: Bytes, start: int, powers: FloatGrid) -> tuple[int, int, int, float]:
    """Read a number. Returns its end, its kind (NULL if malformed), and its two possible values."""
    negative = _byte(text, start) == MINUS
    first = at = start + 1 if negative else start
    digits = exponent = 0
    kind = INT
    while ZERO <= _byte(text, at) <= NINE:
        digits = digits * 10 + (_byte(text, at) - ZERO)
        at += 1
    if at == first or (_byte(text, first) == ZERO and at > first + 1):
        return at, NULL, 0, 0.0
    if _byte(text, at) == DOT:
        kind, at = FLOAT, at + 1
        first = at
        while ZERO <= _byte(text, at) <= NINE:
            digits = digits * 10 + (_byte(text, at) - ZERO)
            at += 1
        exponent = first - at
        if not exponent:
            return at, NULL, 0, 0.0
    too_long = at - start > MOST_DIGITS and _significant_digits(text, start, at) > MOST_DIGITS
    if _byte(text, at) | 32 == LETTER_E:
        sign = -1 if _byte(text, at + 1) == MINUS else 1
        at += 2 if _byte(text, at + 1) == MINUS or _byte(text, at + 1) == PLUS else 1
        kind, first, stated = FLOAT, at, 0
        while ZERO <= _byte(text, at) <= NINE:
            stated = min(stated * 10 + (_byte(text, at) - ZERO), 10**12)
            at += 1
        if at == first:
            return at, NULL, 0, 0.0
        exponent += sign * stated
    if kind == INT and not too_long:
        return at, INT, -digits if negative else digits, 0.0
    value = math.nan if too_long else _nearest_float(digits, exponent, powers)
    if value != value:
        return at, LONG, start | (at - start) << HALF, 0.0
    return at, FLOAT, 0, -value if negative else value


@inline
def _number_run(
    text: Bytes, at: int, powers: FloatGrid, tags: Int32s, payloads: Ints, floats: Floats
) -> tuple[int, int]:
    """Read the numbers of an array that a comma follows. Returns their end and their count.

    Most of a file is lists of coordinates, and this loop is small enough for the registers.
    """
    count = 0
    while ZERO <= _byte(text, at) <= NINE:
        stop, kind, payload, value = _number(text, at, powers)
        if not INT <= kind <= FLOAT or _byte(text, stop) != COMMA:
            break
        tags[count], payloads[count] = kind, payload
        if kind == FLOAT:
            floats[count] = value
        at, count = _skip_space(text, stop + 1), count + 1
    return at, count


@inline
def _word(text: Bytes, at: int) -> tuple[int, int, float]:
    """Read null, true, false, NaN or Infinity. Returns its end, its kind or -1, and its value."""
    sign = -1.0 if _byte(text, at) == MINUS else 1.0
    at += 1 if sign < 0 else 0
    word = length = 0
    while length < 8 and 97 <= _byte(text, at + length) | 32 <= 122:
        word |= _byte(text, at + length) << 8 * length
        length += 1
    if word == WORD_INFINITY or word == WORD_NAN:  # noqa: SIM109
        return at + length, FLOAT, math.nan if word == WORD_NAN else sign * math.inf
    if sign > 0 and (word == WORD_TRUE or word == WORD_FALSE):  # noqa: SIM109
        return at + length, TRUE if word == WORD_TRUE else FALSE, 0.0
    return at + length, NULL if sign > 0 and word == WORD_NULL else -1, 0.0


@inline
def _matches_key(text: Bytes, at: int, keys: IntGrid, key: int) -> bool:
    """Whether the text here is this key and its closing quote."""
    start, length, offset = keys[key, KEY_START], keys[key, KEY_LENGTH], 0
    while offset <= length and _byte(text, at + offset) == _byte(text, start + offset):
        offset += 1
    return bool(offset > length)


@inline
def _look_up(text: Bytes, start: int, stop: int, keys: IntGrid, slots: Int32s, state: Ints) -> int:
    """The number of a key, which is added if it is new, or 0 if the table is full."""
    slot = 0
    for at in range(start, stop):
        slot = (slot * 1000003 + _byte(text, at)) & LOW
    slot = (slot * 40503 >> 8) % len(slots)
    while slots[slot]:
        if _matches_key(text, start, keys, slots[slot]):
            return int(slots[slot])
        slot = (slot + 1) % len(slots)
    key = int(state[KEYS])
    if key == len(keys):
        return 0
    keys[key, KEY_START], keys[key, KEY_LENGTH] = start, stop - start
    slots[slot], state[KEYS] = key, key + 1
    return key


@kernel
def tokenize(
    text: Bytes,
    length: int,
    pause: int,
    is_speculative: int,
    powers: FloatGrid,
    tags: Int32s,
    payloads: Ints,
    floats: Floats,
    first_key: int,
    keys: IntGrid,
    slots: Int32s,
    stack: IntGrid,
    state: Ints,
) -> int:
    """Parse one value, or several arrays and objects in a row. Returns a status code.

    It resumes from `state`, and pauses before the first value at or past `pause`. A speculative
    parse starts inside an array, at depth 1, and saves its state at each element of that array.

    `floats` is a view of `payloads`. Keys are numbered from `first_key`, and there must be more
    slots than keys. `stack` has 3 columns, and its length limits the depth.
    """
    at, node, depth = _skip_space(text, state[POSITION]), state[NODE], state[DEPTH]
    parent, children, closer = state[PARENT], state[CHILDREN], state[CLOSER]
    closed = last_key = 0
    status = DONE
    while not status:
        if is_speculative and depth == 1:
            state[POSITION], state[NODE], state[CHILDREN] = at, node, children
            state[CLOSED] = closed
        if at >= pause:
            status = PAUSED
            break
        key = 0
        if closer == CLOSE_OBJECT:
            if _byte(text, at) != QUOTE:
                status = EXPECTED_KEY
                break
            key = int(keys[last_key, FOLLOWER])
            if not (key and _matches_key(text, at + 1, keys, key)):
                stop = _string_end(text, at + 1, state)
                key = _look_up(text, at + 1, stop, keys, slots, state) if stop > 0 else 0
                if not key:
                    at, status = abs(stop), TOO_MANY_KEYS if stop > 0 else BAD_STRING
                    break
                keys[last_key, FOLLOWER] = key
            at, last_key = _skip_space(text, at + int(keys[key, KEY_LENGTH]) + 2), key
            if _byte(text, at) != COLON:
                status = EXPECTED_COLON
                break
            at = _skip_space(text, at + 1)

        if closer == CLOSE_ARRAY and depth > is_speculative:
            at, count = _number_run(text, at, powers, tags[node:], payloads[node:], floats[node:])
            node, children = node + count, children + count
        first = _byte(text, at)
        children += 1
        if ZERO <= first <= NINE or (first == MINUS and _byte(text, at + 1) <= NINE):
            stop, kind, payload, value = _number(text, at, powers)
            if kind == NULL:
                at, status = stop, BAD_NUMBER
                break
            payloads[node] = payload
            state[LONGS] += kind == LONG
        elif first == QUOTE:
            stop, kind, value = _string_end(text, at + 1, state), STRING, 0.0
            if stop < 0:
                at, status = -stop, BAD_STRING
                break
            payloads[node] = (at + 1) | (stop - at - 1) << HALF
            stop += 1
        elif first | 32 == OPEN_OBJECT:
            if depth == len(stack):
                status = TOO_DEEP
                break
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, children, closer
            parent, children, closer, depth = node, 0, first + 2, depth + 1
            stop, kind, value = at + 1, ARRAY if first == OPEN_ARRAY else OBJECT, 0.0
        else:
            stop, kind, value = _word(text, at)
            if kind < 0:
                status = EXPECTED_VALUE
                break
            payloads[node] = 0
        if kind == FLOAT:
            floats[node] = value
        tags[node] = kind | (first_key + key) << KIND_BITS
        at, node = _skip_space(text, stop), node + 1
        if kind >= ARRAY and _byte(text, at) != closer:
            continue

        while depth > is_speculative and _byte(text, at) == closer:
            payloads[parent] = node | children << HALF
            at, depth, closed = _skip_space(text, at + 1), depth - 1, parent
            parent, children, closer = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        if depth:
            if _byte(text, at) == COMMA:
                at = _skip_space(text, at + 1)
            else:
                status = EXPECTED_COMMA
        elif at == length:
            break
        elif _byte(text, at) | 32 != OPEN_OBJECT:
            status = TRAILING_TEXT
    if not is_speculative:
        state[POSITION], state[NODE], state[DEPTH], state[CLOSED] = at, node, depth, closed
        state[PARENT], state[CHILDREN], state[CLOSER] = parent, children, closer
    return status


@inline
def _next_sibling(tags: Int32s, payloads: Ints, node: int) -> int:
    return int(payloads[node]) & LOW if tags[node] & KIND >= ARRAY else node + 1


@kernel
def list_siblings(tags: Int32s, payloads: Ints, firsts: Ints, offsets: Ints, nodes: Ints) -> None:
    """For each first node, list it and the values after it, as many as `offsets` allows."""
    for run in range(len(firsts)):
        node = firsts[run]
        for at in range(offsets[run], offsets[run + 1]):
            nodes[at] = node
            node = _next_sibling(tags, payloads, node)


@kernel
def list_members(
    tags: Int32s,
    payloads: Ints,
    nodes: Ints,
    start: int,
    stop: int,
    names: Ints,
    rows: Ints,
    used: int,
    members: IntGrid,
) -> int:
    """Give each name in some objects a row of `members`, and note its node in each object there.

    `names` maps keys to names, and `rows` names to the `used` rows, or else to -1. The last of a
    repeated key wins. Returns the number of rows in use, or -1 if there are too few.
    """
    for at in range(start, stop):
        if tags[nodes[at]] & KIND != OBJECT:
            continue
        node = nodes[at] + 1
        for _ in range(payloads[nodes[at]] >> HALF):
            name = names[tags[node] >> KIND_BITS]
            if rows[name] < 0:
                if used == len(members):
                    return -1
                rows[name] = used
                used += 1
            members[rows[name], at] = node
            node = _next_sibling(tags, payloads, node)
    return used


@kernel
def read_numbers(
    tags: Int32s,
    payloads: Ints,
    floats: Floats,
    firsts: Ints,
    offsets: Ints,
    left: FloatGrid,
    right: FloatGrid,
) -> int:
    """Read the values from each first node on into the rows that `offsets` gives it.

    Each row fills the columns of `left` and then of `right`. A value that is not a number is read
    as NaN. Returns the count of values that are not finite.
    """
    others = 0
    for run in range(len(firsts)):
        node = firsts[run]
        for row in range(offsets[run], offsets[run + 1]):
            for column in range(left.shape[1] + right.shape[1]):
                kind = tags[node] & KIND
                value = floats[node] if kind == FLOAT else float(payloads[node])
                if not (INT <= kind <= FLOAT and abs(value) < math.inf):
                    value, others = value if kind == FLOAT else math.nan, others + 1
                if column < left.shape[1]:
                    left[row, column] = value
                else:
                    right[row, column - left.shape[1]] = value
                node = _next_sibling(tags, payloads, node)
    return others


@inline
def _write_character(code: int, out: Bytes, at: int) -> int:
    """Write a code point as UTF-8, and return where it ends."""
    more = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
    out[at] = ((0xFF80 >> more) & 0xFF if more else 0) | code >> 6 * more
    for index in range(more):
        out[at + 1 + index] = 0x80 | (code >> 6 * (more - 1 - index)) & 0x3F
    return at + 1 + more


@kernel
def read_strings(text: Bytes, places: Ints, out: Bytes, offsets: Ints) -> None:
    """Copy strings, given as payloads, end to end and without their escapes."""
    written = 0
    for index in range(len(places)):
        offsets[index] = written
        at = int(places[index]) & LOW
        stop = at + (int(places[index]) >> HALF)
        while at < stop:
            end = at
            while _is_plain(text, end):
                end += BLOCK
            while end < stop and _byte(text, end) != BACKSLASH:
                end += 1
            source, destination = text[at:end], out[written:]
            for offset in range(len(source)):
                destination[offset] = source[offset]
            at, written = end, written + end - at
            if at == stop:
                break
            if _byte(text, at + 1) != LETTER_U:
                code, at = _unescaped(_byte(text, at + 1)), at + 2
            else:
                code, at = _hexadecimal(text, at + 2), at + 6
            low = _low_surrogate(text, at) if code >> 10 == 0x36 else -1
            if low > 0:
                code, at = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF), at + 6
            if code >> 11 != 0x1B:
                written = _write_character(code, out, written)
                continue
            out[written] = BACKSLASH  # A lone surrogate keeps its escape, in lower case.
            for offset in range(1, 6):
                out[written + offset] = _byte(text, at - 6 + offset) | 32
            written += 6
    offsets[len(places)] = written
