// Package plaintext keeps text that clients have chosen from acting on a terminal or a spreadsheet.
package plaintext

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Escape spells each character that a terminal might act on, or hide, as JSON would. Those in keep stay
// as they are.
func Escape(text, keep string) string {
	if isPrintableASCII(text) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// formula matches where a spreadsheet may begin a formula: at the start of a cell, and after a semicolon,
// at which a spreadsheet in many countries splits the line.
var formula = regexp.MustCompile(`(^|;)([\pZ"]*[-+=@＝＋－＠])`)

// Cell returns a CSV cell that a spreadsheet shows as text. An apostrophe goes before any formula.
func Cell(text string) string {
	text = Escape(text, "")
	startsPlainly := text == "" || text[0] >= '0' && text[0] <= 'z' && text[0] != '=' && text[0] != '@'
	if startsPlainly && !strings.Contains(text, ";") {
		return text // nearly every cell, which is worth not matching a million times
	}
	return formula.ReplaceAllString(text, "$1'$2")
}
