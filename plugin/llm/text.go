package llm

import "strings"

// A textSize is an estimate of a text's length, in hundredths of a token.
type textSize int64

const oneToken textSize = 100

func (s textSize) tokens() int64 { return int64((s + oneToken/2) / oneToken) }

func (s textSize) percent(n int64) textSize { return s * textSize(n) / 100 }

// A class is a kind of character that tokenizers treat alike.
type class uint8

const (
	space class = iota
	lower
	upper
	digit
	punctuation
	lineBreak
	alphabetic  // a letter of two bytes in UTF-8, such as é or я
	ideographic // one of three bytes, such as 字
	pictorial   // one of four bytes, such as an emoji
	trailing    // a byte after a character's first
	classes
)

// A weight is what a character adds to a text's size: first if it follows one of another class, else next.
type weight struct{ first, next textSize }

// weights are fitted to the counts that providers reported for recorded prompts.
var weights = [classes]weight{
	space:       {first: 0, next: 12},
	lower:       {first: 60, next: 12},
	upper:       {first: 40, next: 30},
	digit:       {first: 170, next: 35},
	punctuation: {first: 80, next: 20},
	lineBreak:   {first: 50, next: 15},
	alphabetic:  {first: 60, next: 30},
	ideographic: {first: 100, next: 75},
	pictorial:   {first: 200, next: 200},
}

var classOf = func() (table [256]class) {
	for b := range table {
		switch {
		case b <= ' ':
			table[b] = space
		case 'a' <= b && b <= 'z':
			table[b] = lower
		case 'A' <= b && b <= 'Z':
			table[b] = upper
		case '0' <= b && b <= '9':
			table[b] = digit
		case b < 0x80:
			table[b] = punctuation
		case b < 0xC0:
			table[b] = trailing
		case b < 0xE0:
			table[b] = alphabetic
		case b < 0xF0:
			table[b] = ideographic
		default:
			table[b] = pictorial
		}
	}
	return table
}()

// A long text is measured by samples of sampleSize bytes. replySample is how much of a reply's string is read.
const (
	sampleSize  = 48
	replySample = 1024
)

// leastPerByte keeps a text from being free whose samples were made to look empty. No real text is sparser.
const leastPerByte = 7

// measure estimates the size of the content of a JSON string, from about budget of its bytes.
func measure(text string, budget int) textSize {
	samples := max(budget/sampleSize, 1)
	if len(text) <= (samples+1)*sampleSize {
		size, _ := measureFrom(text, space, len(text))
		return size
	}
	var sum textSize
	var read int
	stride := (len(text) - sampleSize) / samples
	for i := range samples {
		start := i*stride + stride/2
		// A sample that began in an escape would take its letters and digits for the text's own.
		if before := strings.LastIndexByte(text[start-5:start], '\\'); before >= 0 {
			start += before - 5
		}
		size, length := measureFrom(text[start:], classOf[text[start-1]], sampleSize)
		sum += size
		read += length
	}
	return max(sum*textSize(len(text))/textSize(read), leastPerByte*textSize(len(text)))
}

// longWord is the length past which letters are no word that a tokenizer knows.
const longWord = 10

// measureFrom measures the characters that begin in the first limit bytes of text, and returns their length.
func measureFrom(text string, previous class, limit int) (size textSize, length int) {
	run := 0 // how many characters of the previous class have come in a row
	for length < min(limit, len(text)) {
		c, width := classOf[text[length]], 1
		if text[length] == '\\' {
			c, width = classOfEscape(text[length:])
		}
		length += width
		switch {
		case c == trailing:
		case c != previous:
			size += weights[c].first
			previous = c
			run = 0
		case c == lower && run > longWord:
			size += oneToken / bytesPerToken
		default:
			size += weights[c].next
			run++
		}
	}
	return size, length
}

// classOfEscape returns the class of the character that the escape at the start of text stands for.
func classOfEscape(text string) (c class, width int) {
	const short, long = len(`\n`), len(`\u5b57`)
	switch {
	case len(text) < short:
		return punctuation, 1
	case text[1] == 'n' || text[1] == 'r' || text[1] == 't':
		return lineBreak, short
	case text[1] != 'u' || len(text) < long:
		return punctuation, short
	case text[2:5] < "008":
		return punctuation, long
	case text[2:4] < "08":
		return alphabetic, long
	}
	return ideographic, long
}

// minEncoded is the length from which a string may be taken for base64.
const minEncoded = 128

var inBase64 = byteSet(`ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=\`)

// looksEncoded reports whether text seems to be base64: audio, an image or a signature, and no words.
func looksEncoded(text string) bool {
	if len(text) < minEncoded {
		return false
	}
	for i := range minEncoded {
		if !inBase64[text[i*(len(text)/minEncoded)]] {
			return false
		}
	}
	return !strings.Contains(text, " ")
}
