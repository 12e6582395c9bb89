package schema

import (
	"strconv"
	"strings"
)

// suggestField guesses which field of record was meant by an unknown name. It also finds a nested
// field written one level too high, as in host or redis_host for redis.host.
func suggestField(record *Field, name string) string {
	var names []string
	for _, f := range record.Fields {
		names = append(names, f.Name)
		for _, nested := range f.Fields {
			names = append(names, f.Name+"."+nested.Name)
		}
	}
	if guess := closest(name, names); guess != "" {
		if parent, field, nested := strings.Cut(guess, "."); nested {
			return "did you mean " + field + " under " + parent + "?"
		}
		return "did you mean " + guess + "?"
	}
	for _, f := range record.Fields {
		if f.child(name) != nil {
			return "did you mean " + name + " under " + f.Name + "?"
		}
	}
	return ""
}

// suggestType says how to mend the usual slips that give a value the wrong type.
func suggestType(f *Field, value any) string {
	switch v := value.(type) {
	case string:
		_, err := strconv.ParseFloat(v, 64)
		switch {
		case err == nil && (f.Type == Integer || f.Type == Number), f.Type == Boolean && (v == "true" || v == "false"):
			return "remove the quotes"
		case isReference(v):
			return "this field takes no vault reference"
		}
	case float64, bool:
		if f.Type == String {
			return "put it in quotes"
		}
	case []any:
		if len(v) == 1 && f.Type.admits(v[0]) {
			return "write the value alone, not in a list"
		}
	}
	if f.Type == Array && f.Elements.Type.admits(value) {
		return "write it as a list of one"
	}
	return ""
}

// DidYouMean returns a question that offers the choice which word most likely stands for, or "".
func DidYouMean(word string, choices []string) string {
	if guess := closest(word, choices); guess != "" {
		return "did you mean " + guess + "?"
	}
	return ""
}

// closest returns the choice that word most likely misspells, or failing that one that it extends
// or abbreviates, or "".
func closest(word string, choices []string) string {
	const longest, shortestStem = 64, 4
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", min(len(word)/3, 3)+1
	for _, choice := range choices {
		if d := editDistance(word, choice); d < bestDistance {
			best = choice
			bestDistance = d
		}
	}
	for _, choice := range choices {
		related := strings.HasPrefix(word, choice) || strings.HasPrefix(choice, word)
		if best == "" && related && min(len(word), len(choice)) >= shortestStem {
			best = choice
		}
	}
	return best
}

// editDistance counts the insertions, deletions, substitutions and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			substitute := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				substitute++
			}
			d[i][j] = min(d[i-1][j]+1, d[i][j-1]+1, substitute)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
