package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ReferenceMark is the line of a Markdown page below which [Plugin.Reference] writes.
const ReferenceMark = "<!-- The rest of this page is generated from the schema by `make docs`. -->\n"

// Reference returns page with everything below [ReferenceMark] replaced by a table of the config's
// fields and one for each record in it.
func (p Plugin) Reference(page []byte) []byte {
	return p.reference(page, table{})
}

// ReferenceBeside is [Plugin.Reference] for a plugin that shares fields with other. It names those fields,
// and sends the reader to link for their rows.
func (p Plugin) ReferenceBeside(page []byte, other Plugin, link string) []byte {
	return p.reference(page, table{record: *other.record(), title: link})
}

// A table is a record whose rows the reader can find under title.
type table struct {
	record Field
	title  string
}

func (p Plugin) reference(page []byte, known table) []byte {
	head, _, _ := bytes.Cut(page, []byte(ReferenceMark))
	out := bytes.NewBuffer(slices.Clone(head))
	out.WriteString(ReferenceMark + "\n## Fields\n\n")
	out.WriteString("A string has " + usualLength + " bytes unless its row says otherwise.\n")
	p.writeRecord(out, *p.record(), "", known)
	return out.Bytes()
}

// writeRecord writes the tables of record and of the records in it, without the rows that known has.
func (p Plugin) writeRecord(out *bytes.Buffer, record Field, prefix string, known table) {
	out.WriteString("\n| Field | Value | Default | Meaning |\n|---|---|---|---|\n")
	record.Fields = slices.DeleteFunc(slices.Clone(record.Fields), func(f Field) bool { return f.Unused })
	var repeated []string
	for _, f := range record.Fields {
		if same := known.record.child(f.Name); same != nil && same.Doc == f.Doc {
			repeated = append(repeated, f.Name)
		} else {
			out.WriteString(f.row())
		}
	}
	if len(repeated) > 0 {
		fmt.Fprintf(out, "\nIt also has these fields of %s: %s.\n", known.title, codeList(repeated))
	}

	first := table{record: *p.record(), title: "the first table"}
	for _, f := range record.Fields {
		nested := f
		if f.Elements != nil {
			nested = *f.Elements
		}
		// A record whose fields have no descriptions is covered by its own row.
		if nested.Type == Record && nested.Fields[0].Doc != "" && !slices.Contains(repeated, f.Name) {
			fmt.Fprintf(out, "\n## `%s%s`\n", prefix, f.Name)
			p.writeRecord(out, nested, prefix+f.Name+".", first)
		}
	}
}

func (f Field) row() string {
	unset := f.IfUnset
	switch d := f.Default.(type) {
	case nil:
		if f.Required {
			unset = "required"
		}
	case []string:
		unset = "`[" + strings.Join(d, ", ") + "]`"
	default:
		unset = fmt.Sprintf("`%v`", d)
	}
	cells := []string{"`" + f.Name + "`", f.accepts(), unset, f.Doc}
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

// usualLength goes without saying in a row.
const usualLength = "1 to 256"

// accepts describes the values of f in a few words.
func (f Field) accepts() string {
	var kind, bounds string
	for _, c := range f.Must {
		switch {
		case c.choices != nil:
			kind = codeList(c.choices)
		case c.bound:
			bounds = c.wants
		case f.Type == Integer || f.Type == Number:
			kind = string(f.Type) + " " + c.wants
		default:
			kind = cmp.Or(kind, c.wants)
		}
	}
	switch {
	case f.Type == Array:
		list := strings.TrimSuffix("list of "+bounds, " of ")
		if f.Elements.Type == Record {
			return list
		}
		return list + ": " + f.Elements.accepts()
	case f.Type == Map:
		return "mapping from " + f.Keys.accepts() + " to a " + f.Values.accepts()
	case kind == "" && bounds != "" && bounds != usualLength:
		kind = "string of " + bounds + " bytes"
	}
	kind = cmp.Or(kind, string(f.Type))
	if f.Referenceable {
		kind += ", or a vault reference"
	}
	return kind
}

func codeList(words []string) string { return "`" + strings.Join(words, "`, `") + "`" }
