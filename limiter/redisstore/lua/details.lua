-- The part of a reply that most checks do without: bans, thresholds, terms, and the summaries of logs.

local NO_TERMS = { grant = 0, previous_grant = 0, last_threshold = 0, threshold_expires = 0, base = 0, owner = 0 }

local function report_counter(check, counter)
  local terms, finish = counter.terms or NO_TERMS, counter.finish or 0
  local regular = finish - counter.at == counter.size and counter.at % counter.size == 0
  local report = struct.pack('>ddddddddd', regular and 0 or finish,
    terms.grant, terms.previous_grant, counter.kept or 0, counter.covered or 0,
    terms.last_threshold, terms.threshold_expires, terms.base, terms.owner)
  if counter.list then
    return report .. struct.pack('>dd', counter.algorithm.summarize(counter, check.cost))
  elseif counter.algorithm.ledger then
    local ledger = counter.algorithm.ledger.report(check, counter)
    return report .. struct.pack('>Hc0', #ledger, ledger)
  end
  return report
end

local function report(check)
  local ban, lift = check.ban, check.lift
  local text = struct.pack('>BBB',
    check.started_ban and 1 or 0, check.threshold and check.threshold.percent or 0, (ban or lift) and 1 or 0)
  if ban or lift then
    text = text .. struct.pack('>ddddB', ban and ban.ends or 0, ban and ban.length or 0,
      lift and lift.at or 0, lift and lift.expires or 0, check.restored_ban and 1 or 0)
  end
  for _, counter in ipairs(check.counters) do
    text = text .. report_counter(check, counter)
  end
  return text
end

return { report = report }
