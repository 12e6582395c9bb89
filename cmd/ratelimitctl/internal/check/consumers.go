package check

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// A consumer is one that has tags, with their places in the file.
type consumer struct {
	name  string
	line  int
	tags  []string // without those that a template hides
	lines []int    // of each tag
}

// readConsumers returns the consumers of a decK or DB-less file, or its KongConsumers.
func (c *checker) readConsumers() (consumers []consumer) {
	for _, root := range c.file.Configurations() {
		for _, n := range kongfile.Items(root, "consumers") {
			if len(kongfile.Items(n, "tags")) > 0 {
				consumers = append(consumers, c.readConsumer(n))
			}
		}
	}
	for _, resource := range c.file.Resources() {
		annotation := kongfile.Get(resource, "metadata", "annotations", "konghq.com/tags")
		tags, known := c.file.Value(annotation).(string)
		if !known || kongfile.Text(resource, "kind") != "KongConsumer" {
			continue
		}
		who := consumer{name: kongfile.Text(resource, "metadata", "name"), line: annotation.Line}
		for tag := range strings.SplitSeq(tags, ",") {
			who.addTag(strings.TrimSpace(tag), annotation.Line)
		}
		consumers = append(consumers, who)
	}
	return consumers
}

func (c *checker) readConsumer(n *yaml.Node) consumer {
	who := consumer{name: kongfile.Reference(n), line: kongfile.Key(n, "tags").Line}
	for _, item := range kongfile.Items(n, "tags") {
		if tag, known := c.file.Value(item).(string); known {
			who.addTag(tag, item.Line)
		} else if kongfile.IsMapping(item) {
			c.Add(finding.Error, item.Line, "tags", "a tag must be text, and YAML reads this one as a mapping",
				"remove the space after its colon")
		}
	}
	return who
}

func (c *consumer) addTag(tag string, line int) {
	c.tags = append(c.tags, tag)
	c.lines = append(c.lines, line)
}
