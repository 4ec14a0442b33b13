-- Reads the operations, and grants the free names that nobody waits for.

-- Fencing marks: the highest token of each stripe of names, and the top of them
-- all, above which no mark needs reading. Tokens are 16 digits wide, so they
-- compare as text and never pass through a double.
local top, writes, written = marker[6] or '', { 'HSET', MARKER, 'top', false, false, false }, 4

-- The marks in writes by stripe, once a token has needed them.
local raised

-- Raises the marks of the batch's stripes first to last to the value's token.
-- If some were not strictly below it, returns the highest of those.
local function raise(first, last, value)
  local token, highest = sub(value, 38, 53), nil
  local above = top < token
  if above then
    top = token
  elseif not raised then
    raised = {}
    for i = 5, written, 2 do
      raised[writes[i]] = writes[i + 1]
    end
  end
  for i = FIRST_STRIPE - 1 + first, FIRST_STRIPE - 1 + last do
    local stripe = ARGV[i]
    local mark = not above and (raised[stripe] or call('HGET', MARKER, stripe))
    if not mark or mark < token then
      writes[written + 1], writes[written + 2], written = stripe, token, written + 2
      if raised then
        raised[stripe] = token
      end
    elseif not highest or mark > highest then
      highest = mark
    end
  end
  return highest
end

-- The keys of the operations that are left, which later ones must not overtake.
local deferred
for i = 1, left and #left or 0 do
  deferred = deferred or {}
  deferred[KEYS[left[i].first]] = true
end

-- Which verbs they need, other than release.
local acquires, others

local index, arg, key, stripe = releases, FIRST_STRIPE + stripes, 3 + releases, 1
while ARGV[arg] do
  local ms, value, verb, name = ARGV[arg], ARGV[arg + 1], 'a', KEYS[key]
  index, arg = index + 1, arg + 2
  if ms == '' then
    ms, verb, arg = ARGV[arg], ARGV[arg + 1], arg + 2
  end

  local set = verb == 'a' and not forgot and not (deferred and deferred[name])
    and not (queues and call('EXISTS', SIDE .. 'queue:' .. name) == 1)
    and try('SET', name, value, 'NX', 'PX', ms)
  if set and set.ok then
    local mark = raise(stripe, stripe, value)
    if mark then
      reply[#reply + 1] = { BEHIND, mark, index }
    end
    key, stripe = key + 1, stripe + 1
  else
    local op = {
      index = index, verb = string.lower(verb), value = value, ms = ms + 0, first = key, last = key,
      firstStripe = stripe, lastStripe = (verb == 'a' or verb == 's') and stripe or stripe - 1,
    }
    if op.verb ~= verb then
      op.last, op.lastStripe = key + ARGV[arg] - 1, stripe + ARGV[arg + 1] - 1
      op.ticket, op.aside = ARGV[arg + 2] ~= '' and ARGV[arg + 2], ARGV[arg + 3] == '1'
      op.other = ARGV[arg + 4] ~= '' and { value = ARGV[arg + 4] }
      op.record, op.recordMs = ARGV[arg + 5] ~= '' and ARGV[arg + 5], ARGV[arg + 6] + 0
      arg = arg + 7
    end
    left, deferred = left or {}, deferred or {}
    left[#left + 1] = op
    acquires, others = acquires or op.verb == 'a', others or op.verb ~= 'a' and op.verb ~= 'r'
    for i = op.first, op.last do
      deferred[KEYS[i]] = true
    end
    key, stripe = op.last + 1, op.lastStripe + 1
  end
end
