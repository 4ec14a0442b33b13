-- The operations, here and in acquire.lua and verbs.lua, under the letters of the
-- Verb constants in op.go. Each takes an operation and returns its answer, or
-- nothing for a plain yes. Scripts do not roll back, so each checks first and
-- writes last.

local verbs = {}

-- A job remembers this many ticks, and counts any earlier one as done.
local TICKS = 1024

local function records(op)
  return SIDE .. (op.record == '0' and 'claim:' or 'ticks:') .. KEYS[op.first]
end

local function recorded(op)
  local key = records(op)
  local count = call('ZCARD', key)
  return count > 0 and (call('ZSCORE', key, op.record)
    or count >= TICKS and call('ZCOUNT', key, '-inf', op.record) == 0)
end

local function record(op)
  local key = records(op)
  call('ZADD', key, op.record, op.record)
  call('ZREMRANGEBYRANK', key, 0, -TICKS - 1)
  outlast(key, op.recordMs)
end

-- Release. With op.ms the place stays taken that long, by op.other if given. A
-- waiter whose attempt failed gets back the ticket that the grant used up, unless
-- it stands aside.
function verbs.r(op)
  if op.record then
    record(op)
  end
  local missing = false
  for i = op.first, op.last do
    local key = KEYS[i]
    local there, current = occupant(key, op)
    if not owns(op, there) then
      missing = true
    else
      current = remove(key, op, current)
      if op.ms > 0 then
        put(key, op.other or op, current, op.ms)
      end
      if op.ticket and not op.aside then
        enqueue(key, op.ticket)
      end
      summon(key, op.ms > 0 and read(key) or current, op.ticket)
    end
  end
  return missing and not forgot and { MISSING }
end
