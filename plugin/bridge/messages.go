package bridge

import (
	"slices"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// This file has the messages that the server sends.

func appendNeeds(e encoder, slot int64, request []facts.Fact, all *facts.Needs) encoder {
	m := e.newMap()
	m.number("slot", slot)
	m.e = appendTexts(m.key("needs"), request)
	m.e = appendTexts(m.key("reply_needs"), all.Reply)
	m.flag("needs_body", slices.Contains(all.Always, facts.Body))
	return m.e
}

func appendMore(e encoder, id int64, missing []facts.Fact) encoder {
	m := e.newMap()
	m.number("id", id)
	return appendTexts(m.key("more"), missing)
}

func appendSignal(e encoder, id int64, word string) encoder {
	m := e.newMap()
	m.number("id", id)
	m.flag(word, true)
	return m.e
}

func appendLine(e encoder, line engine.Line) encoder {
	m := e.newMap()
	m.text("level", line.Level)
	m.text("line", line.Text)
	return m.e
}

func appendGoodbye(e encoder) encoder {
	m := e.newMap()
	m.flag("goodbye", true)
	return m.e
}

// appendVerdict appends the answer to a call. Headers are a list of names and values in turn.
func appendVerdict(e encoder, id int64, v *engine.Verdict, ticket string) encoder {
	m := e.newMap()
	m.number("id", id)
	if v.Status != 0 {
		m.number("status", int64(v.Status))
	}
	m.text("message", v.Message)
	m.text("body", v.Body)
	m.text("content_type", v.ContentType)
	m.text("ticket", ticket)
	m.text("due", string(v.Due))
	m.flag("hide_usage", v.HideUsage)
	if len(v.Headers) > 0 {
		m.e = appendHeaders(m.key("headers"), v.Headers)
	}
	if len(v.Upstream) > 0 {
		m.e = appendHeaders(m.key("upstream"), v.Upstream)
	}
	if len(v.Withhold) > 0 {
		m.e = appendTexts(m.key("withhold"), v.Withhold)
	}
	if v.Splice.Text != "" {
		m.text("splice", v.Splice.Text)
		m.number("splice_at", int64(v.Splice.At))
		m.number("splice_removes", int64(v.Splice.Remove))
	}
	if v.Audit.Key != "" {
		m.text("audit_key", v.Audit.Key)
		m.e = appendFields(m.key("audit").table(len(v.Audit.Fields)), v.Audit.Fields, encoder.number)
	}
	return m.e
}

func appendHeaders(e encoder, headers engine.Fields) encoder {
	return appendFields(e.list(2*len(headers)), headers, encoder.digits)
}

func appendFields(e encoder, fields engine.Fields, number func(encoder, int64) encoder) encoder {
	for _, f := range fields {
		e = e.text(f.Name)
		if f.Text == "" {
			e = number(e, f.Number)
		} else {
			e = e.text(f.Text)
		}
	}
	return e
}
