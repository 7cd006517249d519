"""Cut texts into words by the labels of their characters."""

cimport cython
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport (Py_UNICODE_ISALPHA, Py_UNICODE_ISSPACE, PyUnicode_DATA,
                              PyUnicode_KIND, PyUnicode_READ, PyUnicode_Substring)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from pycrfpp._decoder cimport Request
from pycrfpp.features._hashing cimport (POWERS, STEP, multiply_add, quick_key, reduced,
                                        scattered)
from pycrfpp.features._table cimport KEY_WORDS, KeyTable, probe
from pycrfpp.inference._tagger cimport ModelDecoder, Tagger
from pycrfpp.support.memory cimport address, floats_of
from pycrfpp.text._growing cimport Growing
from pycrfpp.text._tokens cimport TableView, Tokens

from unicodedata import category

from pycrfpp.errors import DataError

cdef enum:  # the kinds of gap, which is the place before a character
    FREE  # the model decides
    JOIN  # no word may end
    CUT  # a word must end

cdef enum:  # how a character holds to its neighbours, after Unicode's rules for graphemes (UAX 29)
    UNKNOWN
    PLAIN
    SPACE
    MARK  # to the one before it
    PREFIX  # to the one after it
    JOINER  # to both
    FLAG  # in pairs

cdef enum:  # what a string is to a list of words
    BEGINS_A_WORD = 1
    IS_A_WORD = 2

cdef enum:
    SHARED_BITS = 13  # a segmenter keeps the strings of 2 ** 13 short words, to return them again

cdef uint8_t[0x110000] ROLES  # of each character, filled in on first need


cdef uint8_t find_role(uint32_t code) except 0:
    if Py_UNICODE_ISSPACE(code):
        return SPACE
    if code == 0x200D:  # the zero-width joiner
        return JOINER
    if 0x1F1E6 <= code <= 0x1F1FF:  # regional indicators
        return FLAG
    if 0x1100 <= code <= 0x115F or 0xA960 <= code <= 0xA97F:  # Hangul's leading consonants
        return PREFIX
    if code in (0x1039, 0x17D2, 0x1A60):  # in Burmese, Khmer and Tai Tham, these stack consonants
        return JOINER
    if (0x1160 <= code <= 0x11FF or 0xD7B0 <= code <= 0xD7FF  # its vowels and final consonants
            or 0x1F3FB <= code <= 0x1F3FF  # skin tones
            or 0xE0020 <= code <= 0xE007F  # the tags that spell a region's flag
            or code in (0xFF9E, 0xFF9F)  # the voicing marks of half-width kana
            or code in (0x0E33, 0x0EB3)  # the Thai and Lao vowel AM
            or code == 0x200C):  # the zero-width non-joiner
        return MARK
    return MARK if not Py_UNICODE_ISALPHA(code) and category(chr(code))[0] == "M" else PLAIN


cdef inline uint8_t role_of(uint32_t code) except 0:
    if ROLES[code] == UNKNOWN:
        ROLES[code] = find_role(code)
    return ROLES[code]


@cython.final
cdef class WordList:
    """Words that `Model.segment` must keep whole. Make one list and pass it to many calls.

    Where words of the list overlap in a text, the leftmost wins, and of those the longest.
    """

    cdef readonly tuple words
    cdef KeyTable starts  # holds every word, and every beginning of one

    def __cinit__(self, words):
        if isinstance(words, (str, bytes)):
            raise DataError(f"words must be a collection of words, not the string {words!r:.60}")
        self.words = tuple(words)
        self.starts = KeyTable(1, len(self.words))
        cdef uint64_t key
        cdef Py_UCS4 code
        for word in self.words:
            if not isinstance(word, str) or word.split() != [word]:
                raise DataError(f"a word is a str with no white space, which {word!r:.60} is not")
            self.starts.make_room(len(word))
            key = 1
            for code in str(word):
                key = extended(key, code)
                self.starts.insert(key)[KEY_WORDS] |= BEGINS_A_WORD
            self.starts.insert(key)[KEY_WORDS] |= IS_A_WORD

    def __reduce__(self):
        return WordList, (self.words,)

    def __repr__(self):
        return f"<pycrfpp.WordList: {len(self.words):,} words>"

    cdef bint force(self, uint8_t* gaps, str text, Py_ssize_t start, Py_ssize_t stop) noexcept:
        """Mark the words in text[start:stop], whose gaps these are. Return whether it has one."""
        cdef const void* data = PyUnicode_DATA(text)
        cdef Py_ssize_t i, end, first = 0, length = stop - start
        cdef uint32_t found
        cdef uint64_t key
        cdef bint forced = False
        while first < length:
            key, end = 1, 0
            for i in range(first, length if gaps[first] != JOIN else 0):
                key = extended(key, PyUnicode_READ(PyUnicode_KIND(text), data, start + i))
                found = probe(&self.starts.slots, key)[KEY_WORDS]
                if not found:
                    break
                if found & IS_A_WORD and (i + 1 == length or gaps[i + 1] != JOIN):
                    end = i + 1
            if end:
                memset(gaps + first, JOIN, end - first)
                gaps[first] = CUT if first else FREE
                if end < length:
                    gaps[end] = CUT
                forced = True
            first = max(end, first + 1)
        return forced


cdef inline uint64_t extended(uint64_t key, uint32_t code) noexcept:
    return reduced(multiply_add(key, POWERS[1], code))


cdef struct Shared:
    uint64_t key  # or 0
    PyObject* word

cdef struct Run:  # of characters with no white space, which the model labels as one sequence
    Py_ssize_t text, start, stop


@cython.final
cdef class Segmenter:
    """Labels the characters of texts, and cuts where the labels say.

    `breaks[i, j]` says whether a word ends between labels i and j. `scores[side, gap, L]` is added
    to the labels of the character before (side 0) or after (side 1) each kind of gap.
    """

    cdef object owners
    cdef const uint8_t* breaks
    cdef const float* scores
    cdef int64_t labels
    cdef Shared[1 << SHARED_BITS] shared
    cdef list shared_words  # which owns them

    def __cinit__(self, breaks, scores):
        self.owners, self.labels = (breaks, scores), len(breaks)
        self.breaks, self.scores = <uint8_t*>address(breaks, 1), floats_of(scores)
        self.shared_words = []

    def segment(self, Tagger tagger not None, list texts not None, WordList words, bint offsets,
                int64_t first_number):
        """Return each text's words, or with `offsets` each word with its start and its stop."""
        cdef ModelDecoder decoder = tagger.take_decoder(1, True)
        cdef Tokens tokens = decoder.tokens
        cdef Growing runs = decoder.runs, gaps = decoder.gaps
        cdef bint forced = False
        cdef Py_ssize_t number
        texts = texts.copy()  # so that nothing can change it meanwhile
        tokens.clear()
        runs.size = gaps.size = 0
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise DataError(f"text {first_number + number} is of type {type(text).__name__}, "
                                "not a str")
            forced |= read(tokens, runs, gaps, <str>text, number, words)
        cdef TableView table = tokens.view()
        cdef Request request = decoder.request_best(table.count, tokens.count)
        cdef const uint8_t* gap = <uint8_t*>gaps.start
        cdef const float* bonus = self.bonus(decoder.rows, gap, tokens.count) if forced else NULL
        tagger.decode_tokens(decoder, tokens, &table, bonus, &request)
        cdef list results = [None] * len(texts)
        cdef const Run* run = <Run*>runs.start
        cdef int64_t s, count, first = 0
        for number in range(len(texts)):
            count, s = 0, first
            while s < table.count and run[s].text == number:
                count += self.find_ends(run + s, gap + table.sequences[s],
                                        request.best + table.sequences[s])
                s += 1
            results[number] = self.cut(texts[number], run, table.sequences, first, s, request.best,
                                       count, offsets)
            first = s
        tagger.idle.append(decoder)
        return results

    cdef const float* bonus(self, Growing memory, const uint8_t* gaps, int64_t tokens) except NULL:
        """Return scores [tokens, L] that steer the model to labels which agree with the gaps."""
        cdef int64_t t, j, labels = self.labels
        cdef float* out = <float*>memory.refill(4 * tokens * labels)
        cdef const float* before
        cdef const float* after
        for t in range(tokens):
            before = self.scores + (gaps[t + 1] if t + 1 < tokens else FREE) * labels
            after = self.scores + (3 + gaps[t]) * labels
            for j in range(labels):
                out[t * labels + j] = before[j] + after[j]
        return out

    cdef inline int64_t find_ends(self, const Run* run, const uint8_t* gaps,
                                  int32_t* labels) noexcept:
        """Overwrite a run's labels with the ends of its words, and count those."""
        cdef int64_t t, count = 0, length = run.stop - run.start, size = self.labels
        cdef int32_t label, previous = labels[0]
        cdef const uint8_t* breaks = self.breaks
        for t in range(1, length):  # with no branch, since word lengths cannot be predicted
            label, labels[count] = labels[t], <int32_t>t
            count += breaks[previous * size + label] & (gaps[t] == FREE) | (gaps[t] == CUT)
            previous = label
        labels[count] = <int32_t>length
        return count + 1

    cdef list cut(self, text, const Run* runs, const int64_t* sequences, int64_t first,
                  int64_t last, const int32_t* ends, int64_t count, bint offsets):
        """Return the words of runs [first, last), which are those of one text."""
        cdef list words = PyList_New(count)
        cdef Py_ssize_t s, t, start, stop, done = 0
        for s in range(first, last):
            t, stop = sequences[s], runs[s].start
            while stop < runs[s].stop:
                t, start, stop = t + 1, stop, runs[s].start + ends[t]
                word = self.word(text, start, stop)
                if offsets:
                    word = word, start, stop
                Py_INCREF(word)
                PyList_SET_ITEM(words, done, word)
                done += 1
        return words

    cdef inline word(self, text, Py_ssize_t start, Py_ssize_t stop):
        """Return text[start:stop]. Common words are shared, which saves time and memory.

        A short word keeps its place in the table if it is the first to come there.
        """
        cdef int kind = PyUnicode_KIND(text)
        if kind * (stop - start) > STEP:
            return PyUnicode_Substring(text, start, stop)
        cdef uint64_t key = quick_key(<uint8_t*>PyUnicode_DATA(text), kind * start, kind * stop)
        key = key << 3 | kind
        cdef Shared* place = self.shared + (scattered(key) >> (64 - SHARED_BITS))
        if place.key == key:
            return <object>place.word
        word = PyUnicode_Substring(text, start, stop)
        if not place.key:
            self.shared_words.append(word)
            place[0] = Shared(key, <PyObject*>word)
        return word


cdef inline Py_ssize_t skip_plain(uint8_t* gaps, int kind, const void* data, Py_ssize_t at,
                                  Py_ssize_t size) noexcept:
    """Pass over the characters that are known to be plain, and return where they end."""
    while at < size and ROLES[PyUnicode_READ(kind, data, at)] == PLAIN:
        gaps[at] = FREE
        at += 1
    return at


cdef int read(Tokens tokens, Growing runs, Growing all_gaps, str text, Py_ssize_t number,
              WordList words) except -1:
    """Add a text's runs, and the gap before each character. Return whether any gap is forced."""
    cdef const void* data = PyUnicode_DATA(text)
    cdef Py_ssize_t start = 0, stop, size = len(text)
    cdef int kind = PyUnicode_KIND(text)
    cdef uint8_t role, previous
    cdef uint8_t* gaps
    cdef bint joins, forced = False
    while start < size:
        previous = role_of(PyUnicode_READ(kind, data, start))
        if previous == SPACE:
            start += 1
            continue
        gaps = <uint8_t*>all_gaps.extend(size - start)
        gaps[0], stop = FREE, start + 1
        while stop < size:
            if previous == PLAIN:
                stop = skip_plain(gaps - start, kind, data, stop, size)
                if stop == size:
                    break
            role = role_of(PyUnicode_READ(kind, data, stop))
            gaps[stop - start] = FREE
            if role != PLAIN or previous != PLAIN:
                if role == SPACE:
                    break
                joins = role in (MARK, JOINER) or previous in (PREFIX, JOINER)
                if role == previous == FLAG:
                    joins, role = True, PLAIN  # the pair is whole
                gaps[stop - start] = JOIN if joins else FREE
                forced |= joins
            previous, stop = role, stop + 1
        all_gaps.size -= size - stop
        if words is not None:
            forced |= words.force(gaps, text, start, stop)
        tokens.add_characters(text, start, stop, True)  # words are cut from the text itself
        tokens.sequences.add_int64(tokens.count)
        (<Run*>runs.extend(sizeof(Run)))[0] = Run(number, start, stop)
        start = stop
    return forced
