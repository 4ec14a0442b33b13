-- Runs the batch. The commonest cases, a release of a sole holder and an
-- acquire of a free name that nobody waits for, are settled here, so that most
-- batches never pay for building the verbs.

if found[1] and tonumber(found[1]) > tonumber(sequence) then
  return redis.error_reply('ERR batch overtaken by a later one')
end

local reply, verbs = { '', 0, '' }, nil

local function answer(index, result)
  result[#result + 1] = index
  reply[#reply + 1] = result
end

-- Runs one operation, so that its failure is its own and not the batch's.
local function perform(index, verb, op)
  local ok, result = pcall(verbs[verb], op)
  if not ok then
    answer(index, { FAILED, type(result) == 'table' and result.err or tostring(result) })
  elseif result then
    answer(index, result)
  end
end

local function operation(value, ms, first, last)
  verbs = verbs or loadVerbs()
  local op = verbs.holder(value)
  op.ms, op.first, op.last = tonumber(ms), first, last
  return op
end

local function awaited(key)
  return call('EXISTS', SIDE .. 'queue:' .. key) == 1
end

local arg = FIRST_STRIPE + stripes

if releases > 0 then
  local doomed, count, others = { 'DEL' }, 1, nil
  for i = 1, releases do
    if found[2 + i] == ARGV[arg + i - 1] and not (queues and awaited(KEYS[3 + i])) then
      count = count + 1
      doomed[count] = KEYS[3 + i]
    else
      others = others or {}
      others[#others + 1] = i
    end
  end
  if count > 1 then
    call(unpack(doomed))
  end
  for n = 1, others and #others or 0 do
    local i = others[n]
    perform(i, 'r', operation(ARGV[arg + i - 1], 0, 3 + i, 3 + i))
  end
  arg = arg + releases
end

local index, key, stripe, args = releases, 4 + releases, 1, #ARGV
while arg <= args do
  local verb, value, ms = ARGV[arg], ARGV[arg + 1], ARGV[arg + 2]
  index, arg = index + 1, arg + 3
  if not marker and verb ~= 'r' and verb ~= 'R' and verb ~= 'W' then
    guard()
  end

  local set = verb == 'a' and not forgot and not (queues and awaited(KEYS[key]))
    and try('SET', KEYS[key], value, 'NX', 'PX', ms)
  if set and set.ok then
    local mark = raise(stripe, stripe, value)
    if mark then
      answer(index, { BEHIND, mark })
    end
    key, stripe = key + 1, stripe + 1
  else
    local op, letter = operation(value, ms, key, key), string.lower(verb)
    op.firstStripe, op.lastStripe = stripe, (verb == 'a' or verb == 's') and stripe or stripe - 1
    if letter ~= verb then
      local function given(offset) return ARGV[arg + offset] ~= '' and ARGV[arg + offset] end
      op.last, op.lastStripe = key + ARGV[arg] - 1, stripe + ARGV[arg + 1] - 1
      op.ticket, op.aside, op.other = given(2), given(3) == '1', given(4) and verbs.holder(given(4))
      op.record, op.recordMs = given(5), tonumber(given(6))
      arg = arg + 7
    end
    key, stripe = op.last + 1, op.lastStripe + 1
    perform(index, letter, op)
  end
end

if written > 2 then
  call(unpack(writes))
end
if verbs then
  verbs.settle()
end
if marker then
  reply[1], reply[2], reply[3] = identity, memory, forgot and cause or ''
end
return reply
