"""The columns of each table in DATA, and the other names that they usually go by."""

from collections.abc import Mapping

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.tables.columns import Wanted

USER = (
    "user customerid customer reviewerid reviewer memberid guestid clientid dinerid authorid uid "
    "username author guest client diner member"
)
RESTAURANT = (
    "businessid placeid gmapid venueid locationid storeid merchantid vendorid itemid "
    "restaurant business place venue item"
)

REVIEWS = Wanted(
    "reviews",
    required={
        "user_id": USER,
        "restaurant_id": f"{RESTAURANT} productid restaurantname businessname placename",
    },
    optional={
        "rating": "stars starrating reviewrating userrating overallrating overall score reviewscore "
        "ratings star rate liked like",
        "date": "timestamp datetime reviewdate createdat created reviewedat visitdate visitedat orderdate "
        "orderedat bookingdate publishedat unixtime unixreviewtime reviewtime time ts day",
        "review_id": "id",
    },
)
RESTAURANTS = Wanted(
    "restaurants",
    required={"restaurant_id": f"{RESTAURANT} id"},
    optional={
        "name": "restaurantname businessname placename venuename title",
        "latitude": "lat",
        "longitude": "lon lng long",
        "categories": "category cuisines cuisine cuisinestyle tags",
        "city": "town locality",
        "price": "pricelevel pricerange pricetier priceinterval",
        "hours": "openinghours openhours",
        "timezone": "tz timezonename timezoneid ianatimezone",
        "closed": "isclosed permanentlyclosed ispermanentlyclosed closedpermanently dateclosed closedat "
        "closeddate ishidden",
        "temporarily_closed": "istemporarilyclosed closedtemporarily",
        "is_open": "open isactive active isoperational operational",
        "status": "businessstatus operatingstatus restaurantstatus closedbucket state",
    },
    shared=("restaurant_id",),
)
PHOTOS = Wanted(
    "photos",
    required={"path": "file filename filepath photopath imagepath photo image", "restaurant_id": RESTAURANT},
    optional={"photo_id": "imageid id", "review_id": "", "user_id": USER},
    shared=("restaurant_id", "review_id", "user_id"),
)


def check_mapping(columns: Mapping[str, str]) -> None:
    layouts = (REVIEWS, RESTAURANTS, PHOTOS)
    known = dict.fromkeys(ours for layout in layouts for ours in layout.aliases)
    qualified = {f"{layout.table}.{ours}" for layout in layouts for ours in layout.aliases}
    for ours in columns.keys() - known - qualified:
        raise DataError(f"--column takes OURS=THEIRS, and {ours!r} is not one of ours: {', '.join(known)}.")
