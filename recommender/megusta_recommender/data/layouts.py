"""Lists the columns of each table in DATA, and the other names that they usually go by.

A name is matched in lower case and without punctuation, so `location.lat` is `locationlat`. The aliases are
regular expressions, likeliest first.
"""

from collections.abc import Mapping

from megusta_recommender.data.columns import Schema
from megusta_recommender.data.errors import DataError

OF_RESTAURANT = "(restaurant|business|place|venue|store|merchant|vendor|shop|placeinfo)"
POSITION = "(geometry)?(location|coordinates|gpscoordinates|geo|geocodesmain|position|address)?"
GEOJSON_POSITION = f"{OF_RESTAURANT}*(geometry|location|geo|position)coordinates"
WHOLE_POSITION = (
    f"{GEOJSON_POSITION} {OF_RESTAURANT}*(geo)?(location|position|(gps)?coordinates|geometry|geo|gps) "
    "lat(itude)?(lng|lon|long|longitude)"
)

NUMBERED_CATEGORY = r"categories\d+(name|title)?"  # an array, as a CSV export spreads it out
NESTED_ATTRIBUTE = "attributes.+"  # a key of an object, or an item of such an array

USER_ID = (
    "user customerid customer reviewerid reviewer memberid guestid clientid dinerid authorid uid "
    "useruserid review(user|author)(user)?id username author guest client diner member "
    "(review)?(user|author|reviewer|customer)(name|displayname|username|title)"
)
RESTAURANT_ID = (
    "businessid placeid gmapid venueid locationid storeid merchantid vendorid itemid "
    f"{OF_RESTAURANT}+(gmap|location)?id fsq(place)?id"
)
ID_OR_NAME = "restaurant business place venue item"
RESTAURANT_NAME = f"{OF_RESTAURANT}+(name|title)"


def _facts(aliases: Mapping[str, str]) -> dict[str, str]:
    """Each alias may follow a word for a restaurant, as in `venueCategory`."""
    return {
        ours: " ".join(f"{OF_RESTAURANT}*{alias}" for alias in (ours.replace("_", ""), *theirs.split()))
        for ours, theirs in aliases.items()
    }


# What either the restaurants table or the reviews' own rows may say of a restaurant.
FACTS = {"name": f"{RESTAURANT_NAME} title"} | _facts(
    {
        "latitude": f"{POSITION}lat(itude)? (geometry|location)coordinates1",
        "longitude": f"{POSITION}(lon|lng|long|longitude) (geometry|location)coordinates0",
        "categories": f"{NUMBERED_CATEGORY} subtypes category cuisines? cuisine(style|types?) categoryname "
        f"(fsq)?categorylabels tags genres? {OF_RESTAURANT}types?",
        "city": "town locality (location|address|addressobj)(city|locality)",
        "price": "pricelevel pricerange pricetier priceinterval range",
        "hours": "openinghours openhours workinghours",
        "timezone": "tz timezone(name|id) ianatimezone",
        "closed": "isclosed (is)?permanentlyclosed closedpermanently dateclosed closed(at|date) ishidden",
        "temporarily_closed": "istemporarilyclosed closedtemporarily",
        "is_open": "open (is)?active (is)?operational",
        "status": "businessstatus operatingstatus closedbucket state",
        "address": "(full|formatted|street)address (location|address)(address1?|formattedaddress|street) "
        "street",
        "description": "about editorialsummary(text|overview)?",
        "delivery_radius_km": "deliveryradius delivery(range|distance)km maxdelivery(radius|distance)km",
    }
)

# A name made of these words alone agrees with a rating, or with a date. `food_rating` does not.
RATING_WORDS = (
    r"(my|your|user|customer|guest|given|overall|final|review|stars?|rating|score|value|out|of|to|\d|x|y)+"
)
DATE_WORDS = (
    "(review(ed)?|visit(ed)?|order(ed)?|book(ed|ing)|reservation|rat(ed|ing)|event|checkin|feedback|comment|"
    "publish(ed)?|post(ed)?|creat(ed?|ion)|placed|submitted|iso|utc|gmt|local|unix|epoch|ms|at|on|of|date|"
    "time|stamp|ts)+"
)
ABOUT_RATING = ".*((?<!ope)rating|stars|score).*"
EVENT_VALUE = "(event|feedback)?value"
OF_ORDER = "(order|booking|reservation)"
CANCELLED_FLAG = f"(is|was)?{OF_ORDER}?(cancell?ed|refunded|failed|noshow|void(ed)?)(at|on|date)?"

# The tables of events, and the kind that each name gives a row with no type. Of a line, only one is read.
EVENT_GROUPS = (
    dict.fromkeys(("reviews", "ratings")),
    dict.fromkeys(("visits", "checkins"), "visit"),
    {"orders": "order"},
    {"bookings": "booking"},
    dict.fromkeys(("events", "interactions", "feedback")),  # the last two as in Amazon Personalize and Gorse
)
EVENT_TABLES: dict[str, str | None] = {name: kind for group in EVENT_GROUPS for name, kind in group.items()}

REVIEWS = Schema(
    "reviews",
    required={
        "user_id": USER_ID,
        "restaurant_id": f"{RESTAURANT_ID} {ID_OR_NAME} productid googleid {RESTAURANT_NAME}",
    },
    optional={
        "rating": "stars starrating reviewrating userrating overallrating overall score reviewscore "
        "ratings star rate liked like",
        "date": "timestamp datetime reviewdate createdat created reviewedat visitdate visitedat orderdate "
        "orderedat bookingdate publishedat unixtime unixreviewtime reviewtime time ts day reviewtimestamp",
        "review_id": "id",
        "time": f"({OF_ORDER}|visit|checkin|event|review|local)?time(ofday|local)? hour",
        "type": "(event|feedback|interaction|action|activity)(type|kind|name)? kind",
        "event_id": "(visit|checkin|interaction)id",
        "order_id": f"({OF_ORDER}|transaction|purchase)(id|uuid|no|number|ref(erence)?)",
        "cancelled": f"({OF_ORDER}|payment|delivery|financial|visit|event)?(status|state) {CANCELLED_FLAG}",
        "value": f"{EVENT_VALUE} {OF_ORDER}?(total|amount|value)(amount|price)?",
        "request_id": "recommendationid",
        "text": "review(text|body|content|comment) review comments? body content snippet",
        **FACTS,
    },
    shared=tuple(FACTS),
    unused=("value", "request_id"),
    weak_aliases={"rating": f"{ABOUT_RATING} {EVENT_VALUE}", "date": DATE_WORDS, "latitude": WHOLE_POSITION},
)
RESTAURANTS = Schema(
    "restaurants",
    required={"restaurant_id": f"{RESTAURANT_ID} {ID_OR_NAME} id googleid {RESTAURANT_NAME} name title"},
    optional=FACTS
    | {
        "categories": f"{FACTS['categories']} types?",
        "attributes": f"amenities dietary(options)? {NESTED_ATTRIBUTE}",
    },
    shared=("restaurant_id", "attributes", *FACTS),
    weak_aliases={"latitude": WHOLE_POSITION},
)
PHOTOS = Schema(
    "photos",
    required={
        "path": "file filename filepath photopath imagepath photo image",
        "restaurant_id": f"{RESTAURANT_ID} {ID_OR_NAME}",
    },
    optional={"photo_id": "imageid id", "review_id": "", "user_id": USER_ID},
    shared=("restaurant_id", "review_id", "user_id"),
)
# What another system recommends, for `evaluate --against`.
LISTS = Schema(
    "lists",
    required={"user_id": USER_ID, "restaurant_id": f"{RESTAURANT_ID} {ID_OR_NAME}"},
    optional={"rank": "position pos order", "relevance": "score"},
    shared=("user_id", "restaurant_id"),
)


def check_mapping(columns: Mapping[str, str]) -> None:
    """Refuses a `--column` whose left side is no column of ours."""
    layouts = (REVIEWS, RESTAURANTS, PHOTOS, LISTS)
    known = dict.fromkeys(ours for layout in layouts for ours in layout.aliases)
    qualified = {f"{layout.table}.{ours}" for layout in layouts for ours in layout.aliases}
    qualified |= {f"{table}.{ours}" for table in EVENT_TABLES for ours in REVIEWS.aliases}
    for ours in columns.keys() - known - qualified:
        raise DataError(f"--column takes OURS=THEIRS, and {ours!r} is not one of ours: {', '.join(known)}.")
