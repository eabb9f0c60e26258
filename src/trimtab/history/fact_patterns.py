"""How people state facts about themselves, in English and Chinese. Patterns ignore case outside `(?-i:...)`."""

from typing import NamedTuple


class Statement(NamedTuple):
    key: str
    """Empty where the sentence names the attribute itself."""
    pattern: str
    wording: str = ""
    """Set where several can hold at once: how each item is worded."""


FIRST_PERSON = r"\b(?:i|my|our|call me)\b|我"
NOT_ASSERTED = (
    r"\b(?:if|unless|suppos\w+|imagine|pretend\w*|assum\w+|hypothetical\w*|wish|whether|maybe|perhaps|let's say|said"
    r"|says|wrote|writes|claims?|thinks?|thought|told|translate|rewrite|proofread|role-?play|for example|kidding"
    r"|joking|no,? wait|scratch that|(?:in (?:the|this|my) (?:story|game|novel|dream)|next \w+|back then|ideally),)"
    r"(?:\b|(?= ))|(?:以前|之前|过去|小时候|明年|将来|[故事游戏小说]{2}里|不对)[，,]"
    r'|["“”「」『』`]|如果|假如|假设|要是|倘若|万一|假装|扮演|比如|例如|也许|可能|翻译|造句|润色|以为|开玩笑|(?<![来小再])说'
)
CLAUSE_BREAK = (
    r"[，；;。]|,(?= )|,(?=[\u4e00-\u9fff])| [-–—] "
    r"| (?:and|but|so|because) (?=(?:i|my|our|we|please|live|work|am|can|could|what|he|she|they)\b)"
)
# Commas belong to the value in an address, a date or a list, unless a new clause follows.
COMMA_IN_VALUE = (
    r"(?:\baddress is|\blive at|\bbirthday is|\bbirth is|\ballergic to) .*?"
    r"(?=, (?:and |but |so )?(?:i|my|our|we|please|can|could|what|which|not|but|so|thanks)\b|$)"
)
QUESTION = r"[?？]|[吗呢]$|是不是"
TAG_QUESTION = r" ?(?:right|correct|no|yes|(?:do|is|are|did)n't \w+|对吗|对吧|是吗|是吧|对不对|是不是)[?？]*"
LEAD_IN = (
    r"^(?:(?:and|but|so|also|actually|now|btw|fyi|hi|hello|please|just|remember(?: that)?|note(?: that)?|update"
    r"|correction|by the way)\b[: ]*|(?:请?记住|另外|其实|对了|不过|但是|而且|现在|目前|请|以后|更正)[：:]?)+"
)
TRAILER = (
    r"(?: (?:now|too|as well|these days|currently|recently|instead|a lot|very much|anymore|from now on"
    r"|(?:last|this) (?:week|month|year)|yesterday|please)|了|啦|哦|就好|就行)+$"
)
VAGUE = (
    r"^(?:not|no|never|n't|it|its|this|that|these|those|them|you|your|him|her|his|their|how|what|when|where|why|the"
    r" (?:way|idea|same|first|second|third|last|other|former|latter)"
    r"|to|too|so|very|still|wrong|unknown|different)(?![\w-])"
    r"|\b(?:one|ones|but|than|until|tomorrow|today|tonight|here|there|option)\b|[?？]"
    r"|^[不没这那你您他她它太很]|^一[个家座]"
    r"|什么|哪|多少|谁|怎么|[吗呢吧]$|的时候|的话|第[一二三]|方案"
)
AND = r",? and |, |、|(?<=\w\w)和(?=\w)|以及"
CURRENT = r"^(?:(?:new|current)\b|新的?(?![闻加])|现在的|目前的)|(?:现在|目前|已经)$"
NOT_AN_ATTRIBUTE = (
    r"(?<!dog)(?<!cat)(?<!pet)'s?\b|\b(?:old|previous|former|last(?! name)|other(?! order)"
    r"|error|exit|status|line|file|password|passcode|passphrase|pin|secret|token|key|cvv|ssn"
    r"|(?:credit|debit|bank) card|card number|social security|(?:security|verification|access|recovery) code)\b"
    r"|(?<!喜欢)(?<!爱)的|以前|之前|原来|旧|不|错误|状态|代码|密码|口令|密钥|令牌|验证码|身份证|银行卡|信用卡"
    r"|\b(?:wife|husband|friend|boss|colleague|mother|father|mom|dad|son|daughter|sister|brother|client)\b"
    r"|朋友|同事|老板|老婆|老公|[爸妈哥姐弟妹]|儿子|女儿|客户"
)

_CAPITALISED = r"(?-i:[A-ZÀ-Þ\u4e00-\u9fff])[\w'.-]*"
_PROPER = rf"{_CAPITALISED}(?: (?:(?:de|van|von|of|upon|&) )?{_CAPITALISED}){{0,3}}"
_SHORT = r"\S+(?: \S+){0,3}"
_ITEM = r"(?!and )[\w-]+(?: (?!and )[\w-]+)?"
# A town typed without capitals, as against "in fear of bugs" or "in a flat".
_TOWN = r"(?!(?:an?|the|my|our|fear|hope|town|peace)\b)[a-z]+(?: [a-z]+)?$"
_SOFTWARE = (
    r"(?:python|java\w*|typescript|rust|go|react|vue|postgres\w*|mysql|mongo\w*|sqlite|linux|windows|mac\w*|ubuntu"
    r"|android|ios|aws|azure|gcp|docker|kubernetes|git\w*|n?e?o?vim|emacs|vs|firefox|chrome|slack|step|plan)\b"
)
_AMOUNT = r"(?:[a-z]+ ){0,2}\D{0,4}[\d一二两三四五六七八九十][\d,.]*\S{0,8}(?: \S+){0,3}"
_PLACE = r"[^\W\d的]{2,12}"
_I = r"i(?: (?:now|currently|still|also|really|just|recently|actually|usually|always|generally))*"
_I_AM = r"i(?:'m| am)(?: (?:now|currently|still|also|severely|very))*"
_I_HAVE = r"i(?:'ve| have)?(?: (?:just|recently|now))*"
_WO = r"我(?:现在|目前|一直|已经|最近|刚刚?|也|还|平时|上个?[周月]|去年|今年)*"
_JOBS = (
    "engineer|developer|programmer|designer|teacher|nurse|doctor|lawyer|accountant|student|manager|analyst|scientist"
)
IDENTIFIER = r"#?(?=\S*\d)[a-z0-9][a-z0-9_./-]{1,40}"

ENGLISH = (
    Statement("name", rf"(?:you can )?call me (?!(?:mon|tues|wednes|thurs|fri|satur|sun)day|asap)(?P<value>{_PROPER})"),
    Statement(
        "home", rf"(?:{_I} live|{_I_AM} (?:living|based)) in (?P<value>{_PROPER}|{_TOWN})(?: (?:now|with|these) ?.*)?"
    ),
    Statement(
        "home",
        rf"{_I_HAVE} (?:moved|relocated)(?: from {_PROPER})?(?: back)? to (?!{_SOFTWARE})(?P<value>{_PROPER})"
        r"(?: (?:now|last|this|in|with|recently|yesterday|for work)\b.*)?",
    ),
    Statement("name", rf"my name's (?P<value>{_PROPER})"),
    Statement("address", rf"{_I} live at (?P<value>\d.*)"),
    Statement(
        "employer",
        rf"(?:{_I} work|{_I_AM} working)(?: as an? {_SHORT})? (?:at|for) (?P<value>{_PROPER})(?: (?:now|as|in)\b.*)?",
    ),
    Statement("job", rf"{_I} work as an? (?P<value>{_SHORT}?)(?: (?:at|for|in) .*)?"),
    Statement("job", rf"{_I_AM} an? (?!not)(?P<value>(?:[\w-]+ ){{0,2}}(?:{_JOBS}))(?: (?:at|for|in) .*)?"),
    Statement("age", rf"{_I_AM} (?P<value>\d{{1,3}}) years old"),
    Statement("diet", rf"{_I_AM} (?:an? )?(?P<value>vegetarian|vegan|pescatarian)(?: now)?"),
    Statement("diet", r"i(?:'m| am) (?P<value>no longer (?:an? )?(?:vegetarian|vegan|pescatarian))"),
    Statement("allergy", rf"{_I_AM} allergic to (?P<value>{_ITEM}(?:(?:,? and|,) {_ITEM}){{0,8}})", "allergic to {}"),
    Statement("allergy", rf"{_I} have an? (?:severe |mild )?(?P<value>[\w-]+) allergy", "allergic to {}"),
    Statement("allergy", rf"{_I_AM} (?:not|no longer) allergic to (?P<value>{_SHORT})", "not allergic to {}"),
    Statement("taste", rf"{_I} (?:like|love|enjoy) (?P<value>{_SHORT})", "likes {}"),
    Statement("taste", rf"{_I} prefer (?P<value>{_SHORT}?)(?: (?:to|over) .*)?", "prefers {}"),
    Statement(
        "taste",
        rf"{_I} (?:dislike|hate|can't stand|(?:don't|do not|no longer) (?:like|enjoy)) (?P<value>{_SHORT})",
        "does not like {}",
    ),
    Statement(
        "",
        r"(?:my|our) (?P<name>[\w' -]{2,40}?)(?: is(?: now)?:?|:| has changed to| changed to) (?P<value>.+)",
    ),
)
CHINESE = (
    Statement(
        "name", r"(?:我叫|我的?名字叫|(?:你可以)?叫我)(?P<value>[^\W\d了你他她个车的去来过一做外]{2,4}|[a-z ]{2,30})"
    ),
    Statement("home", rf"{_WO}(?:家?住在?+|定居在|家在)(?![的了过院得址]|酒店|宾馆|医院)(?P<value>{_PLACE})"),
    Statement(
        "home",
        rf"{_WO}(?:从{_PLACE})?搬家?[到去来]了?+(?!新[^加疆乡北]|.*(?:服务器|机房|平台|目录|云$))(?P<value>{_PLACE})",
    ),
    Statement("employer", rf"{_WO}在(?![家找用做为给]|远程|努力|认真)(?P<value>[^\W的]{{2,16}}?)(?:工作|上班|任职)"),
    Statement(
        "job", rf"{_WO}是一?[名位个]?(?P<value>[^\W的]{{0,6}}(?:工程师|设计师|程序员|老师|医生|护士|律师|会计|学生))"
    ),
    Statement("age", rf"{_WO} ?(?P<value>\d{{1,3}}) ?岁了?"),
    Statement("budget", rf"{_WO}的?预算 ?(?P<value>\d[\d.,]* ?[万千元块]*)"),
    Statement("taste", rf"{_WO}不(?P<value>[吃喝][^\W了的]{{1,6}})", "不{}"),
    Statement("diet", rf"{_WO}是?(?P<value>吃素|素食主义者|素食者|不再吃素)了?"),
    Statement("allergy", rf"{_WO}对(?P<value>[\w、]{{1,20}}?)(?:不再?|没有)过敏了?", "对{}不过敏"),
    Statement("allergy", rf"{_WO}对(?P<value>[\w、]{{1,20}}?)(?:也|都|严重)*(?<![不再有])过敏", "对{}过敏"),
    Statement(
        "taste",
        rf"{_WO}[很最更]?(?:比较|特别|非常)?(?:喜欢|偏好|爱(?=[吃喝]))(?!的)(?P<value>[\w、 ]{{1,14}})",
        "喜欢{}",
    ),
    Statement("taste", rf"{_WO}(?:不再?太?喜欢|很?讨厌|不爱(?=[吃喝]))(?!的)(?P<value>[\w、 ]{{1,14}})", "不喜欢{}"),
    Statement("", r"我们?的?(?P<name>[\w ]{2,14}?)(?:[是为][：:]?|[：:]|[改换][成为]了?|改到了?) ?(?P<value>.+)"),
)

# Each key with its other names, and what its value looks like.
ATTRIBUTES = {
    "name": (r"(?:full )?name|名字|姓名", rf"{_PROPER}|(?!\w+(?:ed|ing)$)[^\W\d]+"),
    "home": (r"city|home|location|所在城市|城市", _PROPER),
    "address": (r"(?:home )?address|家庭住址|住址|地址", rf".*\d.*|{_PROPER}"),
    "email": (r"e-?mail(?: address)?|(?:电子)?邮箱(?:地址)?", r"[^\s@]+@[^\s@]+"),
    "phone": (r"(?:phone|mobile|cell|telephone)(?: phone)?(?: number)?|(?:手机|电话)(?:号码?)?", r"[\d ()+.-]{6,24}"),
    "employer": (r"employer|company|公司", _PROPER),
    "job": (r"job title|occupation|profession|职业|职位", _SHORT),
    "birthday": (r"birthday|date of birth|生日", _AMOUNT),
    "budget": (r"budget|预算", _AMOUNT),
    "time zone": (r"time ?zone|时区", rf"{_PROPER}\S*"),
}
ONE_OF_MANY = (
    r"(?:other |second )?(order|ticket|booking|reservation|invoice|tracking|flight|case|订单|工单|发票|快递|航班)"
    r"(?: (?:number|id|reference|code)|编?号|单号)?"
)
# The endings of other names, and what their values look like.
OPEN_ATTRIBUTES = (
    (r"(?:\b(?:id|number|code|zip|postcode|plate)|[号码]|id|邮编)$", rf"{IDENTIFIER}(?: [\d ]+)?"),
    (
        r"(?:budget|limit|threshold|cap|quota|deadline|size|height|weight"
        r"|预算|上限|下限|阈值|限额|额度|尺码|身高)$|^(?:budget|limit) for ",
        _AMOUNT,
    ),
    (r"(?:email|邮箱)$", r"[^\s@]+@[^\s@]+"),
    (r"(?:address|地址)$", rf".*\d.*|{_PROPER}"),
    (r"(?:username|handle|用户名)$", r"(?!\w+(?:ed|ing)$)\S+"),
    (r"^(?:favorite|preferred|default|native|最喜欢|最爱|常用|默认|首选|母语)", _SHORT),
    (r"(?:name|language|editor|shell|manager|team|bank|airline|os|database|region|nationality|部门|国籍)$", _PROPER),
)
