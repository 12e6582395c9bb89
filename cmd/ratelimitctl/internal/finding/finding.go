// Package finding is what check and migrate have to say about a line of a file.
package finding

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/schema"
)

// A Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // the file cannot be used as it is
	Warning Severity = "warning" // it can, but may not do what its author means
	Note    Severity = "note"    // worth knowing, and nothing needs to be done
)

// A Finding is one remark on a file. It never quotes a value that may be a secret.
type Finding struct {
	File       string   `json:"file"`
	Line       int      `json:"line"`
	Column     int      `json:"column,omitempty"` // of a mistake in an expression
	Severity   Severity `json:"severity"`
	Field      string   `json:"field,omitempty"` // within the plugin's config, or else its entity
	Message    string   `json:"message"`
	Suggestion string   `json:"suggestion,omitempty"`
}

// String spells f as compilers do, so that editors and CI systems can link to the line.
func (f Finding) String() string {
	text := fmt.Sprintf("%s:%d:", f.File, f.Line)
	if f.Column > 0 {
		text += fmt.Sprintf("%d:", f.Column)
	}
	text += fmt.Sprintf(" %s: ", f.Severity)
	if f.Field != "" {
		text += f.Field + ": "
	}
	text += f.Message
	if f.Suggestion != "" {
		text += "\n    " + f.Suggestion
	}
	return text
}

// Count returns how many of the findings have the given severity.
func Count(findings []Finding, severity Severity) (n int) {
	for _, f := range findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// A Log collects the findings on one file.
type Log struct {
	File     *kongfile.File
	findings []Finding
	common   map[[2]string]*common // by field and message
}

// A common is a finding that holds for many instances.
type common struct {
	first, instances int
}

// Add records a finding on a line.
func (l *Log) Add(severity Severity, line int, field, message, suggestion string) {
	l.AddAt(severity, kongfile.Position{Line: line}, field, message, suggestion)
}

// AddAt records a finding on one character.
func (l *Log) AddAt(severity Severity, at kongfile.Position, field, message, suggestion string) {
	l.findings = append(l.findings, Finding{
		File:       l.File.Name,
		Line:       at.Line,
		Column:     at.Column,
		Severity:   severity,
		Field:      l.File.Restore(field),
		Message:    l.File.Restore(message),
		Suggestion: l.File.Restore(suggestion),
	})
}

// AddCommon is [Log.Add] for what is likely to hold for many instances. It is said once, on the
// first line that it holds for, with their number.
func (l *Log) AddCommon(severity Severity, line int, field, message, suggestion string) {
	key := [2]string{field, message}
	if l.common == nil {
		l.common = map[[2]string]*common{}
	}
	if l.common[key] == nil {
		l.common[key] = &common{first: len(l.findings)}
		l.Add(severity, line, field, message, suggestion)
	}
	l.common[key].instances++
}

// OnPath records a finding on a place in an instance's config.
func (l *Log) OnPath(severity Severity, p kongfile.Plugin, path schema.Path, message, suggestion string) {
	l.Add(severity, l.File.LineOf(p, path), path.String(), message, suggestion)
}

// OnField records a finding on a field at the top of an instance's config.
func (l *Log) OnField(severity Severity, p kongfile.Plugin, field, message, suggestion string) {
	l.OnPath(severity, p, schema.Path{}.Field(field), message, suggestion)
}

// Refusal records each problem of an error from validating or resolving an instance's config.
func (l *Log) Refusal(p kongfile.Plugin, err error) {
	for _, problem := range Problems(err) {
		l.OnPath(Error, p, problem.Path, problem.Message, problem.Suggestion)
	}
}

// Problems takes apart an error from validating or resolving a config.
func Problems(err error) schema.Problems {
	if problems, ok := errors.AsType[schema.Problems](err); ok {
		return problems
	}
	if problem, ok := errors.AsType[schema.Problem](err); ok {
		return schema.Problems{problem}
	}
	return schema.Problems{{Message: err.Error()}}
}

// Findings returns what was recorded, by line. What several aliases of one anchor share is said once.
func (l *Log) Findings() []Finding {
	all := slices.Clone(l.findings)
	for _, c := range l.common {
		if c.instances > 1 {
			all[c.first].Message += fmt.Sprintf(" (%d instances)", c.instances)
		}
	}
	findings, seen := []Finding{}, map[Finding]bool{}
	for _, f := range all {
		if !seen[f] {
			findings = append(findings, f)
			seen[f] = true
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings
}
