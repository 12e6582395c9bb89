package schema

import (
	"slices"
	"strconv"
	"strings"
)

// A Path leads from the config record to a value.
type Path []Step

// A Step enters the field Name of a record or, if Name is empty, the entry Index of an array.
type Step struct {
	Name  string
	Index int // from 0
}

// Field returns the path of the named field below p.
func (p Path) Field(name string) Path { return append(slices.Clip(p), Step{Name: name}) }

// Entry returns the path of the i'th entry of the array at p.
func (p Path) Entry(i int) Path { return append(slices.Clip(p), Step{Index: i}) }

// Join returns the path that leads on from p.
func (p Path) Join(rest Path) Path { return slices.Concat(p, rest) }

// String spells p as in rules[0].limit.
func (p Path) String() string {
	if len(p) == 0 {
		return "config"
	}
	var b strings.Builder
	for _, step := range p {
		if step.Name == "" {
			b.WriteString("[" + strconv.Itoa(step.Index) + "]")
		} else {
			b.WriteString("." + step.Name)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// A Problem is one reason to refuse a config. It never quotes a value, which may be a secret.
type Problem struct {
	Path       Path
	Message    string
	Suggestion string // may be empty
}

func (p Problem) Error() string {
	if p.Suggestion == "" {
		return p.Path.String() + ": " + p.Message
	}
	return p.Path.String() + ": " + p.Message + " (" + p.Suggestion + ")"
}

// Problems are all the reasons to refuse a config, in the order of its fields' declarations.
type Problems []Problem

// Messages returns each problem as a line of text.
func (ps Problems) Messages() []string {
	var messages []string
	for _, p := range ps {
		messages = append(messages, p.Error())
	}
	return messages
}

// Error puts the first few problems on one line.
func (ps Problems) Error() string {
	const shown = 5
	parts := ps[:min(len(ps), shown)].Messages()
	if len(ps) > shown {
		parts = append(parts, "and "+strconv.Itoa(len(ps)-shown)+" more")
	}
	return strings.Join(parts, "; ")
}
