package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/plaintext"
)

// A page prints text that may come from clients, by way of a log or Redis.
type page struct {
	out io.Writer
}

// line prints one line, whatever its arguments hold.
func (p page) line(format string, args ...any) {
	fmt.Fprintln(p.out, plaintext.Escape(fmt.Sprintf(format, args...), ""))
}

// table prints indented rows in aligned columns.
func (p page) table(rows [][]string) {
	var aligned bytes.Buffer
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, "\t", plaintext.Escape(cell, ""))
		}
		fmt.Fprintln(columns)
	}
	columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(p.out, strings.TrimRight(line, " \n"))
	}
}

// notes prints a closing paragraph, if there is anything to say.
func (p page) notes(notes []string) {
	if len(notes) > 0 {
		p.line("")
	}
	for _, note := range notes {
		p.line("%s", note)
	}
}

// list prints a heading and indented lines, if there are any.
func (p page) list(heading string, lines []string) {
	if len(lines) > 0 {
		p.line("")
		p.line("%s", heading)
	}
	for _, line := range lines {
		p.line("  %s", line)
	}
}

// show prints a result as JSON if that was asked for, and otherwise by text.
func show(cmd *cobra.Command, result any, text func(page)) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, result)
	}
	text(page{cmd.OutOrStdout()})
	return nil
}

func printJSON(cmd *cobra.Command, result any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return err
	}
	// Encoding/json lets C1 controls through.
	_, err := io.WriteString(cmd.OutOrStdout(), plaintext.Escape(encoded.String(), "\n"))
	return err
}

// joinSet joins those of the texts that are not empty.
func joinSet(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), ", ")
}

// labelled returns "label text", or "" for no text.
func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + " " + text
}
